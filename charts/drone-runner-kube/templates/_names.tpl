{{/*
Names and selector labels are those of Drone's chart. A Deployment's selector
cannot change, so this is what lets such a release be upgraded in place.
*/}}

{{- define "drone-runner-kube.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "drone-runner-kube.fullname" -}}
{{- $app := include "drone-runner-kube.name" . -}}
{{- $derived := contains $app .Release.Name | ternary .Release.Name (print .Release.Name "-" $app) -}}
{{ .Values.fullnameOverride | default $derived | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "drone-runner-kube.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "drone-runner-kube.fullname" .) }}
{{- end }}

{{- define "drone-runner-kube.selector" -}}
app.kubernetes.io/name: {{ include "drone-runner-kube.name" . | quote }}
app.kubernetes.io/instance: {{ quote .Release.Name }}
app.kubernetes.io/component: drone-runner-kube
{{- end }}

{{- define "drone-runner-kube.labels" -}}
{{ include "drone-runner-kube.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{/*
An object's metadata. Takes a dict: root, and optionally name, namespace or
clusterWide, labels and annotations.
*/}}
{{- define "drone-runner-kube.metadata" -}}
metadata:
  name: {{ .name | default (include "drone-runner-kube.fullname" .root) | quote }}
  {{- if not .clusterWide }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- merge (include "drone-runner-kube.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "drone-runner-kube.image" -}}
{{- $image := .Values.image -}}
{{- if regexMatch "^(docker.io/)?drone/drone-runner-kube$" $image.repository -}}
  {{- fail "image.repository names the old runner's image, which this chart cannot run. Set image.repository and image.tag to an image of this runner." -}}
{{- else if $image.digest -}}
  {{ $image.repository }}@{{ $image.digest }}
{{- else -}}
  {{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion | include "drone-runner-kube.text" }}
{{- end -}}
{{- end }}

{{/* A scalar as it was typed. Helm itself would print 104857600 as 1.048576e+08. */}}
{{- define "drone-runner-kube.text" -}}
{{ kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* Not empty if the part of monitoring is on. Takes a list: root, the part's name. */}}
{{- define "drone-runner-kube.monitors" -}}
{{- $root := first . -}}
{{- $switch := (get $root.Values.monitoring (last .)).enabled | toString -}}
{{- if or (eq $switch "true") (and (eq $switch "auto") ($root.Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}on{{ end -}}
{{- end }}
