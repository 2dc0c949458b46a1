# Values as people wrote them for Drone's own chart.
replicaCount: 2
terminationGracePeriodSeconds: 3600
podSecurityContext: {}
securityContext: {}
podAnnotations:
  team: platform
resources:
  limits:
    cpu: 50m
    memory: 100Mi
service:
  type: ClusterIP
  port: 80
ingress:
  enabled: true
  annotations: {}
  hosts:
    - host: runner.example.com
      paths:
        - path: /
          pathType: Prefix
  tls: []
extraVolumes:
  - name: rules
    configMap:
      name: my-rules
extraVolumeMounts:
  - name: rules
    mountPath: /rules
extraSecretNamesForEnvFrom:
  - my-drone-secrets
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/runner
rbac:
  buildNamespaces:
    - ci
    - default
env:
  drone_debug: true
  DRONE_RUNNER_CAPACITY: 8
  DRONE_RESOURCE_REQUEST_MEMORY: 104857600
  DRONE_SECRET_PLUGIN_ENDPOINT: http://drone-kubernetes-secrets:3000
  DRONE_SECRET_PLUGIN_TOKEN: hunter2
  DRONE_RUNNER_LABELS:
