{{- with .Values.ingress }}
{{- if .enabled }}
{{- if not .hosts }}{{ fail "ingress.hosts is required when ingress.enabled is true." }}{{ end -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "drone-runner-kube.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tls }}
  tls:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range .hosts }}
    - host: {{ quote .host }}
      http:
        paths:
          {{- range .paths | default (list "/") }}
          {{- $path := kindIs "string" . | ternary (dict "path" .) . }}
          - path: {{ $path.path | default "/" | quote }}
            pathType: {{ $path.pathType | default "Prefix" }}
            backend:
              service:
                name: {{ include "drone-runner-kube.fullname" $ | quote }}
                port:
                  name: http
          {{- end }}
    {{- end }}
{{- end }}
{{- end }}
