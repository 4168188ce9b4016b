apiVersion: v2
name: covey
description: covey's operator and proxy, for LeaderWorkerSets, burst and label affinity on Kubernetes
version: 0.1.0
appVersion: 0.1.0
