# Runs the covey on PATH, as Helm 3 does with no plugin.
apiVersion: v1
type: postrenderer/v1
name: covey
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: covey
