apiVersion: v2
name: app
description: A chart written for covey, which knows nothing of gates or of the proxy's label
version: 1.0.0
