{{/* The name of a release's objects, from the release's name. */}}
{{- define "epochline.nameOf" -}}
{{- $name := ternary . (printf "%s-epochline" .) (contains "epochline" .) -}}
{{- if or (gt (len $name) 44) (not (regexMatch "^[a-z][a-z0-9-]*$" $name)) -}}
{{- fail (printf "%q must begin with a letter, have no dot and at most 44 characters; choose another release name" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "epochline.name" -}}
{{- include "epochline.nameOf" .Release.Name -}}
{{- end }}

{{- define "epochline.secret" -}}
{{- .Values.existingSecret | default (include "epochline.name" .) -}}
{{- end }}

{{- define "epochline.selector" -}}
app.kubernetes.io/name: epochline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "epochline.labels" -}}
{{ include "epochline.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Selects the nodes, and not the pod that joins. */}}
{{- define "epochline.nodeSelector" -}}
matchLabels:
  {{- include "epochline.selector" . | nindent 2 }}
matchExpressions:
  - {key: app.kubernetes.io/component, operator: In, values: [data, arbiter]}
{{- end }}

{{- define "epochline.hasArbiter" -}}
{{- if eq (mod (int .Values.dataNodes) 2) 0 }}true{{ end -}}
{{- end }}

{{/* HOST:PORT of a release's data nodes, with spaces between. Takes name, namespace, domain, count and port. */}}
{{- define "epochline.addresses" -}}
{{- range until (int .count) }}{{ if . }} {{ end -}}
{{ $.name }}-{{ add1 . }}.{{ $.name }}-nodes.{{ $.namespace }}.svc.{{ $.domain }}:{{ $.port }}
{{- end -}}
{{- end }}

{{- define "epochline.ownAddresses" -}}
{{- $root := index . 0 -}}
{{- include "epochline.addresses" (dict "name" (include "epochline.name" $root) "namespace" $root.Release.Namespace
      "domain" $root.Values.clusterDomain "count" $root.Values.dataNodes "port" (index . 1)) -}}
{{- end }}

{{/* The value of --cluster. The arbiter is node 9. */}}
{{- define "epochline.cluster" -}}
{{- $name := include "epochline.name" . -}}
{{- range $at, $address := splitList " " (include "epochline.ownAddresses" (list . 7306)) }}{{ if $at }},{{ end -}}
{{ add1 $at }}={{ $address }}/data
{{- end -}}
{{- if include "epochline.hasArbiter" . -}}
,9={{ $name }}-arbiter-9.{{ $name }}-nodes.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}:7306/arbiter
{{- end -}}
{{- end }}

{{- define "epochline.podSettings" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  # Otherwise each start would open the private files to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with .Values.tls.existingSecret }}
volumes:
  - name: tls
    secret: {secretName: {{ . | quote }}, defaultMode: 288}
{{- end }}
{{- end }}

{{- define "epochline.containerSettings" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [epochline]
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The servers are told the paths that the join uses, so all pods have the files in one place. */}}
{{- define "epochline.tlsMount" -}}
{{- if .Values.tls.existingSecret -}}
- {name: tls, mountPath: /etc/epochline/tls, readOnly: true}
{{- end -}}
{{- end }}
