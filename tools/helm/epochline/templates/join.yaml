{{- $replication := .Values.replication }}
{{- $source := $replication.source }}
{{- if eq $replication.role "primary" }}
{{- if or $source.release $source.addresses }}
{{- fail "a primary has no source; set replication.role to replica or peer" }}
{{- end }}
{{- else }}
{{- if eq (empty $source.release) (empty $source.addresses) }}
{{- fail "give either replication.source.release or replication.source.addresses" }}
{{- end }}
{{- $own := $replication.ownAddresses | default (include "epochline.ownAddresses" (list . 3306) | splitList " ") }}
{{- $sources := $source.addresses }}
{{- with $source.release }}
{{- $sources = include "epochline.addresses" (dict "name" (include "epochline.nameOf" .) "namespace" ($source.namespace | default $.Release.Namespace)
      "domain" $.Values.clusterDomain "count" $source.dataNodes "port" 3306) | splitList " " }}
{{- end }}
{{- $mode := $replication.sslMode | default (ternary "REQUIRED" "VERIFY_CA" (empty .Values.tls.existingSecret)) }}
{{- $query := printf "?ssl-mode=%s" $mode }}
{{- if hasPrefix "VERIFY" $mode }}
{{- $_ := required "this replication.sslMode needs the ca.crt of tls.existingSecret" .Values.tls.existingSecret }}
{{- $query = printf "%s&ssl-ca=/etc/epochline/tls/ca.crt" $query }}
{{- end }}
{{- $user := urlquery $source.user | replace "+" "%20" }}
# Only at the first install: a later switchover or promotion must stand.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "epochline.name" . }}-join
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "epochline.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "epochline.labels" . | nindent 8 }}
        app.kubernetes.io/component: join
    spec:
      {{- include "epochline.podSettings" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: join
          {{- include "epochline.containerSettings" . | nindent 10 }}
          args:
            - join
            - "{{ range $at, $address := $own }}{{ if $at }},{{ end }}mysql://root@{{ $address }}{{ $query }}{{ end }}"
            - "--source={{ range $at, $address := $sources }}{{ if $at }},{{ end }}mysql://{{ $user }}@{{ $address }}{{ $query }}{{ end }}"
            - --wait={{ int $replication.waitSeconds }}
            {{- if eq $replication.role "peer" }}
            - --both-ways
            {{- end }}
          env:
            - name: MYSQL_PWD
              valueFrom:
                secretKeyRef: {name: {{ include "epochline.secret" . | quote }}, key: root-password}
            {{- /* A source that this chart installed has a secret of its own name, unless it was given one. */}}
            {{- $sharesNamespace := has $source.namespace (list "" .Release.Namespace) }}
            {{- $secret := $source.existingSecret | default .Values.existingSecret }}
            {{- if and (not $secret) $source.release $sharesNamespace }}
            {{- $secret = include "epochline.nameOf" $source.release }}
            {{- end }}
            - name: EPOCHLINE_SOURCE_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: {{ required "name the secret with the source's password in replication.source.existingSecret" $secret | quote }}
                  key: {{ $source.secretKey | quote }}
          resources: {{ toJson .Values.arbiter.resources }}
          {{- with include "epochline.tlsMount" . }}
          volumeMounts:
            {{ . }}
          {{- end }}
{{- end }}
