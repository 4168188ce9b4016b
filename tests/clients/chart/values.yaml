replicas: 1
extra: false
