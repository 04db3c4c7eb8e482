{{- $name := include "epochline.name" . }}
{{- $isCluster := gt (int .Values.dataNodes) 1 }}
{{- /* The volumes know which nodes there are, and which ids they have. */}}
{{- $shape := printf "id=%d,dataNodes=%d" (int .Values.id) (int .Values.dataNodes) }}
{{- $installed := dig "metadata" "annotations" "epochline/shape" $shape (lookup "apps/v1" "StatefulSet" .Release.Namespace $name) }}
{{- if ne $installed $shape }}
{{- fail (printf "this release has %s, which cannot change; install a replica of the new shape, and switch over" $installed) }}
{{- end }}
{{- range $component := ternary (list "data" "arbiter") (list "data") (not (empty (include "epochline.hasArbiter" .))) }}
{{- $isData := eq $component "data" }}
{{- with $ }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}{{ if not $isData }}-arbiter{{ end }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "epochline.labels" . | nindent 4 }}
  annotations:
    epochline/shape: {{ $shape }}
spec:
  serviceName: {{ $name }}-nodes
  replicas: {{ ternary (int .Values.dataNodes) 1 $isData }}
  # A pod's number is its node id.
  ordinals: {start: {{ ternary 1 9 $isData }}}
  # No node is ready until a majority runs.
  podManagementPolicy: Parallel
  updateStrategy:
    # An arbiter that restarted together with a data node would leave no majority.
    type: {{ ternary "RollingUpdate" "OnDelete" $isData }}
  selector:
    matchLabels:
      {{- include "epochline.selector" . | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "epochline.labels" . | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
      annotations: {{ merge (dict) .Values.podAnnotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9306") | toJson }}
    spec:
      {{- include "epochline.podSettings" . | nindent 6 }}
      # A server gives its disk 25 seconds.
      terminationGracePeriodSeconds: 40
      affinity:
        podAntiAffinity:
          {{- $apart := dict "topologyKey" .Values.antiAffinity.topologyKey "labelSelector" (include "epochline.nodeSelector" . | fromYaml) }}
          {{- if eq .Values.antiAffinity.mode "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            {{- list $apart | toYaml | nindent 12 }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- list (dict "weight" 100 "podAffinityTerm" $apart) | toYaml | nindent 12 }}
          {{- end }}
      containers:
        - name: epochline
          {{- include "epochline.containerSettings" . | nindent 10 }}
          args:
            - serve
            # The top of a volume belongs to root.
            - --datadir=/var/lib/epochline/data
            - {{ printf "--bind-address=%s" .Values.bindAddress | quote }}
            - {{ printf "--metrics-address=%s:9306" (.Values.bindAddress | replace "::" "[::]") | quote }}
            - --log-format=json
            {{- if $isCluster }}
            - --node-id=$(NODE_ID)
            - --cluster={{ include "epochline.cluster" . }}
            - --no-of-replicas={{ int .Values.dataNodes }}
            {{- end }}
            {{- if $isData }}
            - --port=3306
            - --server-id={{ int .Values.id }}$(NODE_ID)
            {{- if .Values.tls.required }}
            - --require-secure-transport
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - --ssl-cert=/etc/epochline/tls/tls.crt
            - --ssl-key=/etc/epochline/tls/tls.key
            - --ssl-ca=/etc/epochline/tls/ca.crt
            {{- end }}
            {{- end }}
            {{- range .Values.options }}
            {{- if or $isData (regexMatch "^--((skip|enable|disable)[-_])?(cluster|log[-_](level|format))" .) }}
            - {{ . | replace "$" "$$" | quote }}
            {{- end }}
            {{- end }}
          env:
            - name: NODE_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            {{- if $isData }}
            - name: EPOCHLINE_ROOT_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ include "epochline.secret" . | quote }}, key: root-password}
            {{- end }}
            {{- if $isCluster }}
            - name: EPOCHLINE_CLUSTER_SECRET
              valueFrom:
                secretKeyRef: {name: {{ include "epochline.secret" . | quote }}, key: cluster-secret}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9306}
            {{- if $isData }}
            - {name: mysql, containerPort: 3306}
            {{- end }}
            {{- if $isCluster }}
            - {name: cluster, containerPort: 7306}
            {{- end }}
          # It answers during recovery too, so no start-up probe is needed.
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            # An arbiter never takes clients, but the disruption budget must count it.
            httpGet: {path: {{ ternary "/readyz" "/livez" $isData }}, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources: {{ ternary .Values.resources .Values.arbiter.resources $isData | toJson }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/epochline}
            {{- include "epochline.tlsMount" . | nindent 12 }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ ternary .Values.storage.size .Values.arbiter.storageSize $isData | quote }}
{{- end }}
{{- end }}
