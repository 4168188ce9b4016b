# The first pod is the primary, and the others replicate it.
replicas: 3
image: docker.io/valkey/valkey:8.1
# Required. It goes in a Secret.
password: ""
maxmemory: 64mb
storage: 1Gi
test:
  # Keys, with the values that `helm test` must find on every member.
  expect: {}
