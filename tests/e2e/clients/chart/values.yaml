replicas: 1
extra: false
# The exit code of a post-install Job, which needs real pods. Empty for no Job.
migration: ""
