apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, operator.yaml, proxy.yaml]
images:
  # Set newName and newTag to where you pushed the image.
  - {name: covey, newName: covey, newTag: dev}
