{{- $name := include "epochline.name" . }}
# Gives each node its name, which the others need before it is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-nodes
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "epochline.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "epochline.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9306, targetPort: metrics}
{{- $services := dict $name .Values.service }}
{{- if .Values.nodeServices.enabled }}
{{- range until (int .Values.dataNodes) }}
{{- $_ := set $services (printf "%s-%d" $name (add1 .)) $.Values.nodeServices }}
{{- end }}
{{- end }}
{{- range $service, $settings := $services }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "epochline.labels" $ | nindent 4 }}
  annotations: {{ toJson $settings.annotations }}
spec:
  type: {{ $settings.type }}
  selector:
    {{- include "epochline.selector" $ | nindent 4 }}
    app.kubernetes.io/component: data
    {{- if ne $service $name }}
    statefulset.kubernetes.io/pod-name: {{ $service }}
    {{- end }}
  ports:
    - {name: mysql, port: 3306, targetPort: mysql}
{{- end }}
