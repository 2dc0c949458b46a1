# Made by scripts/manifests from the chart. docs/deploying.md says what to change in your copy.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "drone-runner-kube"
  namespace: "drone"
  labels:
    app.kubernetes.io/component: drone-runner-kube
    app.kubernetes.io/instance: drone-runner-kube
    app.kubernetes.io/name: drone-runner-kube
spec:
  maxUnavailable: 1
  # Runners that cannot reach the Drone server must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "drone-runner-kube"
      app.kubernetes.io/instance: "drone-runner-kube"
      app.kubernetes.io/component: drone-runner-kube
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "drone-runner-kube"
  namespace: "drone"
  labels:
    app.kubernetes.io/component: drone-runner-kube
    app.kubernetes.io/instance: drone-runner-kube
    app.kubernetes.io/name: drone-runner-kube
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "drone-runner-kube"
  namespace: "drone"
  labels:
    app.kubernetes.io/component: drone-runner-kube
    app.kubernetes.io/instance: drone-runner-kube
    app.kubernetes.io/name: drone-runner-kube
data:
  DRONE_NAMESPACE_DEFAULT: drone-builds
  DRONE_PRUNE_NAMESPACES: drone-builds
  DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE: 1GiB
  DRONE_RPC_HOST: drone.example.com
  DRONE_RPC_PROTO: https
  DRONE_RUNNER_DRAIN_TIMEOUT: 20s
  DRONE_RUNNER_SERVICE_ACCOUNT: drone/drone-runner-kube
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "drone-runner-kube"
  namespace: "drone-builds"
  labels:
    app.kubernetes.io/component: drone-runner-kube
    app.kubernetes.io/instance: drone-runner-kube
    app.kubernetes.io/name: drone-runner-kube
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "drone-runner-kube-leases"
  namespace: "drone-builds"
  labels:
    app.kubernetes.io/component: drone-runner-kube
    app.kubernetes.io/instance: drone-runner-kube
    app.kubernetes.io/name: drone-runner-kube
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "drone-runner-kube-history"
  namespace: "drone-builds"
  labels:
    app.kubernetes.io/component: drone-runner-kube
    app.kubernetes.io/instance: drone-runner-kube
    app.kubernetes.io/name: drone-runner-kube
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "drone-runner-kube"
  namespace: "drone-builds"
  labels:
    app.kubernetes.io/component: drone-runner-kube
    app.kubernetes.io/instance: drone-runner-kube
    app.kubernetes.io/name: drone-runner-kube
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "drone-runner-kube"
subjects:
  - kind: ServiceAccount
    name: "drone-runner-kube"
    namespace: "drone"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "drone-runner-kube-leases"
  namespace: "drone-builds"
  labels:
    app.kubernetes.io/component: drone-runner-kube
    app.kubernetes.io/instance: drone-runner-kube
    app.kubernetes.io/name: drone-runner-kube
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "drone-runner-kube-leases"
subjects:
  - kind: ServiceAccount
    name: "drone-runner-kube"
    namespace: "drone"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "drone-runner-kube-history"
  namespace: "drone-builds"
  labels:
    app.kubernetes.io/component: drone-runner-kube
    app.kubernetes.io/instance: drone-runner-kube
    app.kubernetes.io/name: drone-runner-kube
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "drone-runner-kube-history"
subjects:
  - kind: ServiceAccount
    name: "drone-runner-kube"
    namespace: "drone"
---
apiVersion: v1
kind: Service
metadata:
  name: "drone-runner-kube"
  namespace: "drone"
  labels:
    app.kubernetes.io/component: drone-runner-kube
    app.kubernetes.io/instance: drone-runner-kube
    app.kubernetes.io/name: drone-runner-kube
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: "drone-runner-kube"
    app.kubernetes.io/instance: "drone-runner-kube"
    app.kubernetes.io/component: drone-runner-kube
  ports:
    - name: http
      port: 3000
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "drone-runner-kube"
  namespace: "drone"
  labels:
    app.kubernetes.io/component: drone-runner-kube
    app.kubernetes.io/instance: drone-runner-kube
    app.kubernetes.io/name: drone-runner-kube
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    # A successor is ready before a runner starts to hand its stages over.
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: "drone-runner-kube"
      app.kubernetes.io/instance: "drone-runner-kube"
      app.kubernetes.io/component: drone-runner-kube
  template:
    metadata:
      labels:
        app.kubernetes.io/component: drone-runner-kube
        app.kubernetes.io/instance: drone-runner-kube
        app.kubernetes.io/name: drone-runner-kube
      annotations:
        prometheus.io/port: "3000"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: "drone-runner-kube"
      automountServiceAccountToken: true
      # A Service named drone-server or drone-runner would add DRONE_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: "drone-runner-kube"
              app.kubernetes.io/instance: "drone-runner-kube"
              app.kubernetes.io/component: drone-runner-kube
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: runner
          image: "ghcr.io/dronerunnerkube/drone-runner-kube:0.6.0"
          imagePullPolicy: IfNotPresent
          envFrom:
            - configMapRef:
                name: "drone-runner-kube"
          env:
            - name: DRONE_RPC_SECRET
              valueFrom:
                secretKeyRef:
                  name: "drone-rpc"
                  key: "DRONE_RPC_SECRET"
            - name: DRONE_RUNNER_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
                  divisor: "1"
          ports:
            - name: http
              containerPort: 3000
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              ephemeral-storage: 64Mi
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - mountPath: /tmp
              name: chart-tmp
      volumes:
        - emptyDir:
            sizeLimit: 2Gi
          name: chart-tmp
