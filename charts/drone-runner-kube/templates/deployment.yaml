{{- $name := include "drone-runner-kube.fullname" . }}
{{- $env := include "drone-runner-kube.settings" . | fromJson }}
{{- $port := $env.DRONE_SERVER_PORT | default "3000" | regexFind "[0-9]+$" | required "env.DRONE_SERVER_PORT must end in a port number, such as :3000." }}
{{- $resources := .Values.resources | default (dict
  "requests" (dict "cpu" "100m" "memory" "256Mi" "ephemeral-storage" "64Mi")
  "limits" (dict "memory" "1Gi")) }}
{{- /* The runner reads its settings once, so a change must replace the pods. */}}
{{- $annotations := dict "checksum/settings" (list $env .Values.policies | toJson | sha256sum) }}
{{- if not (include "drone-runner-kube.monitors" (list . "serviceMonitor")) }}
  {{- $_ := merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" $port) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "drone-runner-kube.metadata" (dict "root" .) }}
spec:
  replicas: {{ int .Values.replicaCount }}
  strategy:
    type: RollingUpdate
    # A successor is ready before a runner starts to hand its stages over.
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "drone-runner-kube.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "drone-runner-kube.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- mergeOverwrite $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "drone-runner-kube.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      # A Service named drone-server or drone-runner would add DRONE_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ include "drone-runner-kube.graceSeconds" (dict "root" . "env" $env) }}
      nodeSelector:
        {{- mergeOverwrite (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if and (gt (int .Values.replicaCount) 1) (not .Values.topologySpreadConstraints) }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "drone-runner-kube.selector" . | nindent 14 }}
      {{- end }}
      securityContext:
        {{- $context := .Values.podSecurityContext | default dict }}
        {{- .Values.assignedIDs | default false | ternary (omit $context "runAsUser" "runAsGroup" "fsGroup") $context | toYaml | nindent 8 }}
      containers:
        - name: runner
          image: {{ include "drone-runner-kube.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          envFrom:
            - configMapRef:
                name: {{ quote $name }}
            {{- if (include "drone-runner-kube.splitSettings" . | fromJson).secret }}
            - secretRef:
                name: {{ $name }}-chart-env
            {{- end }}
            {{- range .Values.extraSecretNamesForEnvFrom }}
            - secretRef:
                name: {{ quote . }}
            {{- end }}
          env:
            {{- with .Values.rpc.existingSecret }}
            - name: DRONE_RPC_SECRET
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: {{ quote $.Values.rpc.existingSecretKey }}
            {{- end }}
            {{- if not $env.DRONE_RUNNER_NAME }}
            - name: DRONE_RUNNER_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            {{- end }}
            {{- if and ($resources.limits).memory (not $env.GOMEMLIMIT) }}
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
                  divisor: "1"
            {{- end }}
          ports:
            - name: http
              containerPort: {{ $port }}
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
            {{- toYaml $resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- $mounts := .Values.extraVolumeMounts | default list }}
          {{- $volumes := .Values.extraVolumes | default list }}
          {{- if .Values.policies }}
            {{- $mounts = append $mounts (dict "name" "chart-policy" "mountPath" $env.DRONE_POLICY_FILE "subPath" "policy.yml" "readOnly" true) }}
            {{- $volumes = append $volumes (dict "name" "chart-policy" "configMap" (dict "name" (print $name "-policy"))) }}
          {{- end }}
          {{- $ownTmp := false }}
          {{- range $mounts }}
            {{- $ownTmp = or $ownTmp (eq (clean .mountPath) "/tmp") }}
          {{- end }}
          {{- if not $ownTmp }}
            {{- /* Long logs wait here until they are uploaded. The runner keeps them within 2 GiB. */}}
            {{- $mounts = append $mounts (dict "name" "chart-tmp" "mountPath" "/tmp") }}
            {{- $volumes = append $volumes (dict "name" "chart-tmp" "emptyDir" (dict "sizeLimit" "2Gi")) }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
