{{- define "drone-runner-kube.buildRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, delete]
{{- if .attach }}
- apiGroups: [""]
  resources: [pods/attach]
  verbs: [get, create]
{{- end }}
{{- if .events }}
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch]
{{- end }}
{{- if .limitRanges }}
- apiGroups: [""]
  resources: [limitranges]
  verbs: [list]
{{- end }}
{{- if .resourceQuotas }}
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [list]
{{- end }}
{{- if .cache }}
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, create, update, delete]
{{- end }}
{{- if .resize }}
- apiGroups: [""]
  resources: [pods/resize]
  verbs: [patch]
{{- end }}
{{- if .metrics }}
- apiGroups: [metrics.k8s.io]
  resources: [pods]
  verbs: [list]
{{- end }}
{{- end }}

{{- /* Binds a role to the runner. Takes the dict of the role's metadata. */}}
{{- define "drone-runner-kube.binding" -}}
{{- $kind := empty .clusterWide | ternary "Role" "ClusterRole" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "drone-runner-kube.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "drone-runner-kube.serviceAccount" .root | quote }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}

{{- $name := include "drone-runner-kube.fullname" . }}
{{- $rbac := deepCopy .Values.rbac }}
{{- $cacheIsOn := (include "drone-runner-kube.settings" . | fromJson).DRONE_CACHE_STORAGE_CLASS | empty | not }}
{{- $_ := set $rbac "cache" (kindIs "bool" $rbac.cache | ternary $rbac.cache $cacheIsOn) }}

{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "drone-runner-kube.metadata" (dict "root" . "name" (include "drone-runner-kube.serviceAccount" .) "annotations" .Values.serviceAccount.annotations) }}
{{- end }}

{{- if and $rbac.create (not $rbac.perStageNamespaces) }}
{{- range $rbac.buildNamespaces | default list | uniq }}
{{- $role := dict "root" $ "name" $name "namespace" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "drone-runner-kube.metadata" $role }}
rules:
  {{- include "drone-runner-kube.buildRules" $rbac | nindent 2 }}
---
{{ include "drone-runner-kube.binding" $role }}
{{- end }}
{{- end }}

{{- range $state := list
  (dict "name" "leases" "group" "coordination.k8s.io" "resource" "leases" "granted" (include "drone-runner-kube.grantsLeases" .))
  (dict "name" "history" "group" "" "resource" "configmaps" "granted" (include "drone-runner-kube.grantsHistory" .)) }}
{{- if $state.granted }}
{{- $role := dict "root" $ "name" (print $name "-" $state.name) "namespace" (include "drone-runner-kube.stateNamespace" $) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "drone-runner-kube.metadata" $role }}
rules:
  - apiGroups: [{{ $state.group | default (quote "") }}]
    resources: [{{ $state.resource }}]
    verbs: [get, list, watch, create, update, delete]
---
{{ include "drone-runner-kube.binding" $role }}
{{- end }}
{{- end }}

{{- if and $rbac.create (or $rbac.perStageNamespaces $rbac.nodes) }}
{{- /* Releases in two namespaces may share a name. */}}
{{- $role := dict "root" . "name" (print $name "-" .Release.Namespace) "clusterWide" true }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "drone-runner-kube.metadata" $role }}
rules:
  {{- if $rbac.perStageNamespaces }}
  {{- include "drone-runner-kube.buildRules" $rbac | nindent 2 }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, create, delete]
  {{- end }}
  {{- if $rbac.nodes }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  {{- end }}
---
{{ include "drone-runner-kube.binding" $role }}
{{- end }}
