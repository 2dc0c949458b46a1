# The chart's values from which scripts/manifests makes drone-runner-kube.yaml.
rpc:
  url: https://drone.example.com
  existingSecret: drone-rpc
rbac:
  buildNamespaces: [drone-builds]
  resize: true
  metrics: true
replicaCount: 2
