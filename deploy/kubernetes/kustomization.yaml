apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, services.yaml, disruption-budget.yaml]
images:
  - {name: stream-cls, newName: registry.example.com/stream-cls, newTag: 0.2.0}
configMapGenerator: # The map is named after its content, so new settings restart the workers one by one.
  - {name: stream-cls, files: [settings.toml]}
