{{- if not .Values.existingSecret }}
{{- $name := include "epochline.name" . }}
{{- $installed := dig "data" (dict) (lookup "v1" "Secret" .Release.Namespace $name) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "epochline.labels" . | nindent 4 }}
  annotations:
    # The volumes outlive the release, and are of no use without their password.
    helm.sh/resource-policy: keep
data:
  {{- range list "root-password" "cluster-secret" }}
  {{ . }}: {{ get $installed . | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
{{- end }}
