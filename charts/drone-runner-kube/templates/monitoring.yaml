{{- $name := include "drone-runner-kube.fullname" . }}
{{- $values := .Values.monitoring }}
{{- $scraped := include "drone-runner-kube.monitors" (list . "serviceMonitor") }}

{{- if $scraped }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "drone-runner-kube.metadata" (dict "root" . "labels" $values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "drone-runner-kube.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ quote $values.serviceMonitor.interval }}
{{- end }}

{{- if include "drone-runner-kube.monitors" (list . "prometheusRule") }}
{{- $rules := .Files.Get "files/alerts.yaml" }}
{{- /* Only under our own ServiceMonitor are the target's labels known. */}}
{{- if $scraped }}
  {{- $rules = replace `job!=""` (printf "namespace=%q,job=%q" .Release.Namespace $name) $rules }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "drone-runner-kube.metadata" (dict "root" . "labels" $values.prometheusRule.labels) }}
spec:
  {{- fromYaml $rules | toYaml | nindent 2 }}
{{- end }}

{{- if include "drone-runner-kube.monitors" (list . "dashboard") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "drone-runner-kube.metadata" (dict "root" . "name" (print $name "-dashboard") "labels" $values.dashboard.labels) }}
data:
  drone-runner-kube.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
