{{- $name := include "drone-runner-kube.fullname" . }}
{{- $settings := include "drone-runner-kube.splitSettings" . | fromJson -}}
apiVersion: v1
kind: ConfigMap
{{ include "drone-runner-kube.metadata" (dict "root" .) }}
data:
  {{- toYaml $settings.plain | nindent 2 }}
{{- with $settings.secret }}
---
apiVersion: v1
kind: Secret
{{ include "drone-runner-kube.metadata" (dict "root" $ "name" (print $name "-chart-env")) }}
data:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
{{- if .Values.policies }}
---
apiVersion: v1
kind: ConfigMap
{{ include "drone-runner-kube.metadata" (dict "root" . "name" (print $name "-policy")) }}
data:
  {{- dict "policy.yml" (include "drone-runner-kube.policyFile" .) | toYaml | nindent 2 }}
{{ end }}
