{{/*
The runner's variables as a JSON object: those in env, then those that follow
from other values. Each pass takes a dict (root, env) and adds what env lacks.
*/}}
{{- define "drone-runner-kube.settings" -}}
{{- $env := dict -}}
{{- range $name, $value := .Values.env -}}
  {{- if not (kindIs "invalid" $value) -}}
    {{- $_ := include "drone-runner-kube.text" $value | set $env (upper $name) -}}
  {{- end -}}
{{- end -}}
{{- $pass := dict "root" . "env" $env -}}
{{- include "drone-runner-kube.settings.server" $pass -}}
{{- include "drone-runner-kube.settings.namespaces" $pass -}}
{{- include "drone-runner-kube.settings.state" $pass -}}
{{- include "drone-runner-kube.settings.drain" $pass -}}
{{- /* Helm reads a bare off as false. */ -}}
{{- with kindIs "bool" .Values.learn | ternary "off" .Values.learn -}}
  {{- $_ := merge $env (dict "DRONE_RESOURCE_LEARN" .) -}}
{{- end -}}
{{- if .Values.assignedIDs -}}
  {{- $_ := merge $env (dict "DRONE_POD_ASSIGNED_IDS" "true") -}}
{{- end -}}
{{- $_ := merge $env (dict "DRONE_RUNNER_SERVICE_ACCOUNT" (print .Release.Namespace "/" (include "drone-runner-kube.serviceAccount" .))) -}}
{{- if .Values.policies -}}
  {{- $_ := merge $env (dict "DRONE_POLICY_FILE" "/etc/drone-runner-kube/policy.yml") -}}
{{- end -}}
{{- toJson $env -}}
{{- end }}

{{- define "drone-runner-kube.settings.server" -}}
{{- $rpc := .root.Values.rpc -}}
{{- $secretInEnv := or .env.DRONE_RPC_SECRET .root.Values.extraSecretNamesForEnvFrom -}}
{{- if $rpc.url -}}
  {{- $url := trim $rpc.url | trimSuffix "/" -}}
  {{- if not (regexMatch "^(?i)https?://[^/@?#\\s]+(/[^?#\\s]*)?$" $url) -}}
    {{- fail "rpc.url must be the Drone server's address with its scheme and no password, such as https://drone.example.com." -}}
  {{- end -}}
  {{- if or .env.DRONE_RPC_HOST .env.DRONE_RPC_PROTO -}}
    {{- fail "rpc.url and env.DRONE_RPC_HOST or env.DRONE_RPC_PROTO both give the Drone server's address. Keep one of them." -}}
  {{- end -}}
  {{- $parts := splitn "://" 2 $url -}}
  {{- $_ := merge .env (dict "DRONE_RPC_PROTO" (lower $parts._0) "DRONE_RPC_HOST" $parts._1) -}}
{{- else if and $secretInEnv (not $rpc.existingSecret) -}}
  {{- /* Values written for Drone's chart count on its default. */ -}}
  {{- $_ := merge .env (dict "DRONE_RPC_HOST" "drone") -}}
{{- else if not .env.DRONE_RPC_HOST -}}
  {{- fail "rpc.url is required: the Drone server's address. Add --set rpc.url=https://drone.example.com." -}}
{{- end -}}
{{- if not (or $rpc.existingSecret $secretInEnv) -}}
  {{- fail (printf "rpc.existingSecret is required: the name of a Secret in the namespace %s whose key %s holds the Drone server's RPC secret. Add --set rpc.existingSecret=NAME." .root.Release.Namespace $rpc.existingSecretKey) -}}
{{- end -}}
{{- end }}

{{- define "drone-runner-kube.settings.namespaces" -}}
{{- $rbac := .root.Values.rbac -}}
{{- $listed := $rbac.buildNamespaces | default list -}}
{{- $default := or (empty $listed) (has "default" $listed) | ternary "default" (first $listed) -}}
{{- $_ := merge .env (dict "DRONE_NAMESPACE_DEFAULT" ($rbac.perStageNamespaces | ternary "drone-" $default)) -}}
{{- if or $rbac.perStageNamespaces (eq .env.DRONE_NAMESPACE_DEFAULT "drone-") -}}
  {{- $_ := merge .env (dict "DRONE_PRUNE_NAMESPACES" "*") -}}
{{- else if $listed -}}
  {{- $_ := merge .env (dict "DRONE_PRUNE_NAMESPACES" (append $listed .env.DRONE_NAMESPACE_DEFAULT | uniq | join ",")) -}}
{{- end -}}
{{- end }}

{{/*
Leases and the history go to the default build namespace. If that is per stage, or one in which
this release makes no Role and so may lack the right to, they go to the release's.
*/}}
{{- define "drone-runner-kube.settings.state" -}}
{{- $rbac := .root.Values.rbac -}}
{{- $builds := .env.DRONE_NAMESPACE_DEFAULT -}}
{{- if or (eq $builds "drone-") (and (include "drone-runner-kube.grantsLeases" .root) (not (has $builds ($rbac.buildNamespaces | default list)))) -}}
  {{- $_ := merge .env (dict "DRONE_STATE_NAMESPACE" .root.Release.Namespace) -}}
{{- end -}}
{{- end }}

{{/* Not empty if the release grants Leases. With --reuse-values, rbac.leases may be absent. */}}
{{- define "drone-runner-kube.grantsLeases" -}}
{{- if and .Values.rbac.create (ne (toString .Values.rbac.leases) "false") }}on{{ end -}}
{{- end }}

{{- define "drone-runner-kube.stateNamespace" -}}
{{- $env := include "drone-runner-kube.settings" . | fromJson -}}
{{ $env.DRONE_STATE_NAMESPACE | default $env.DRONE_NAMESPACE_DEFAULT | trim }}
{{- end }}

{{/*
Not empty if the release grants ConfigMaps. Where the runner can make pods, it can mount any
of them already. The release's namespace may hold the Drone server's, so there auto grants none.
*/}}
{{- define "drone-runner-kube.grantsHistory" -}}
{{- $rbac := .Values.rbac -}}
{{- $state := include "drone-runner-kube.stateNamespace" . -}}
{{- $switch := toString $rbac.history -}}
{{- $runsPods := or $rbac.perStageNamespaces (has $state ($rbac.buildNamespaces | default list)) -}}
{{- $isApart := and (include "drone-runner-kube.grantsLeases" .) (ne $state .Release.Namespace) -}}
{{- if and $rbac.create (ne $switch "false") (or (eq $switch "true") $runsPods $isApart) }}on{{ end -}}
{{- end }}

{{/* After its drain the runner needs at most 10 s to hand stages over; 5 s more are a margin. */}}
{{- define "drone-runner-kube.handOverSeconds" }}15{{ end }}

{{- define "drone-runner-kube.settings.drain" -}}
{{- $handOver := include "drone-runner-kube.handOverSeconds" . -}}
{{- $grace := .root.Values.terminationGracePeriodSeconds | int -}}
{{- $default := empty $grace | ternary 20 (sub $grace $handOver | max 0) -}}
{{- $_ := merge .env (dict "DRONE_RUNNER_DRAIN_TIMEOUT" (printf "%ds" $default)) -}}
{{- end }}

{{/* The pod's grace period. Takes the same dict as a pass. */}}
{{- define "drone-runner-kube.graceSeconds" -}}
{{- $drain := .env.DRONE_RUNNER_DRAIN_TIMEOUT | trim -}}
{{- $number := "[0-9]+(\\.[0-9]+)?" -}}
{{- if not (regexMatch (printf "^(%s|(%s(ms|s|m|h|d))+)$" $number $number) $drain) -}}
  {{- fail (printf "env.DRONE_RUNNER_DRAIN_TIMEOUT is %q, which is not a duration. Write it as 90s or 10m." $drain) -}}
{{- end -}}
{{- $needed := include "drone-runner-kube.handOverSeconds" . | float64 -}}
{{- range regexFindAll (print $number "[a-z]*") $drain -1 -}}
  {{- $unit := get (dict "ms" 0.001 "m" 60 "h" 3600 "d" 86400) (regexFind "[a-z]+" .) | default 1 -}}
  {{- $needed = regexFind $number . | mulf $unit | addf $needed -}}
{{- end -}}
{{- $needed = ceil $needed | int -}}
{{- $grace := .root.Values.terminationGracePeriodSeconds | default $needed | int -}}
{{- if lt $grace $needed -}}
  {{- fail (printf "terminationGracePeriodSeconds is %d, but the runner needs %d to drain for %s and hand its stages over. Raise it, or leave it out." $grace $needed $drain) -}}
{{- end -}}
{{- $grace -}}
{{- end }}

{{/* The settings as JSON, split into "plain" and "secret". */}}
{{- define "drone-runner-kube.splitSettings" -}}
{{- $split := dict "plain" dict "secret" dict -}}
{{- range $name, $value := include "drone-runner-kube.settings" . | fromJson -}}
  {{- $_ := set (regexMatch "_(SECRETS?|TOKEN|PASSWORD)$" $name | ternary $split.secret $split.plain) $name $value -}}
{{- end -}}
{{- toJson $split -}}
{{- end }}

{{- define "drone-runner-kube.policyFile" -}}
{{- if kindIs "string" .Values.policies -}}
{{ .Values.policies }}
{{- else -}}
{{- range .Values.policies -}}
---
{{ toYaml . }}
{{ end -}}
{{- end -}}
{{- end }}
