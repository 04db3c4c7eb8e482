{{- if .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "epochline.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "epochline.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    {{- include "epochline.nodeSelector" . | nindent 4 }}
{{- end }}
