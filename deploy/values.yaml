# Where you pushed the image that Containerfile builds.
image:
  repository: covey
  tag: dev
imagePullSecrets: []

operator:
  enabled: true
  # Set it to `burst` beside upstream's LeaderWorkerSet controller. The other controllers' roles are then left out.
  only: ""
  # Each of these is merged over what operator.yaml has.
  resources: {}
  nodeSelector: {}
  # These are added to it.
  tolerations: []

# Needed only for covey/affinity.
proxy:
  enabled: true
  resources: {}
  nodeSelector: {}
