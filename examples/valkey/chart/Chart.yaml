apiVersion: v2
name: valkey
description: A Valkey primary and its replicas
version: 0.1.0
appVersion: "8.1"
