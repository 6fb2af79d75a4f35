{{- if not .Values.nats.deploy }}
{{- $_ := required "nats.deploy false needs nats.url" .Values.nats.url }}
{{- $asksForTls := or (.Values.nats.tls).enabled (.Values.nats.tls).required }}
{{- if and $asksForTls (contains "nats://" .Values.nats.url) (not (.Values.nats.client).caKey) }}
{{- fail "nats.tls is for the chart's own NATS: give yours a url with tls://, or nats.client.caKey" }}
{{- end }}
{{- else }}
{{- $who := list . "nats" }}{{ $nats := .Values.nats }}{{ $config := include "plimsoll.natsConfig" . }}
{{- $isCluster := include "plimsoll.natsIsCluster" . }}{{ $hasTls := include "plimsoll.natsHasTls" . }}
{{- if and $isCluster (not $hasTls) }}
{{- fail "nats.replicas above 1 needs nats.tls.enabled, since the servers know each other by their certificate" }}
{{- end }}
{{- $env := list (dict "name" "SERVER_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) }}
{{- range list "aggregator" "annotator" "collector" "scheduler" }}
{{- $key := dict "name" (print (include "plimsoll.secrets" $) "-nats") "key" . }}
{{- $env = append $env (dict "name" (print (upper .) "_PASSWORD") "valueFrom" (dict "secretKeyRef" $key)) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "plimsoll.metadata" $who | nindent 2 }}
data:
  nats.conf: | {{- $config | nindent 4 }}
---
{{ include "plimsoll.serviceAccount" $who }}
---
{{ include "plimsoll.service" (append $who 4222) }}
{{- if $isCluster }}
---
{{ include "plimsoll.peers" (append $who 6222) }}
---
{{ include "plimsoll.budget" $who }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{ set (include "plimsoll.metadata" $who | fromYaml) "name" (include "plimsoll.natsName" .) | toJson }}
spec:
  serviceName: {{ include "plimsoll.name" . }}-nats{{ if $isCluster }}-peers{{ end }}
  {{- if $isCluster }}
  replicas: {{ $nats.replicas }}
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels: {{- include "plimsoll.labels" $who | nindent 6 }}
  template:
    # NATS reads its configuration only at its start.
    metadata: {{- include "plimsoll.podMetadata" (concat $who (list dict (dict "plimsoll.dev/users" (sha256sum $config)))) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "plimsoll.name" . }}-nats
      automountServiceAccountToken: false
      {{- include "plimsoll.podSettings" $who | nindent 6 }}
      {{- include "plimsoll.placement" $who | nindent 6 }}
      containers:
        - name: nats
          {{- include "plimsoll.containerSettings" (append $who (toYaml $env)) | nindent 10 }}
          command: [nats-server, --config=/etc/nats/nats.conf, --store_dir=/data, --http_port=8222]
          ports:
            - {name: nats, containerPort: 4222}
            {{- if $isCluster }}
            - {name: peers, containerPort: 6222}
            {{- end }}
          # A rollout waits until a server has caught up. Later it stays ready through an election.
          startupProbe: {httpGet: {port: 8222, path: /healthz}, timeoutSeconds: 5, periodSeconds: 2, failureThreshold: 450}
          livenessProbe: {httpGet: {port: 8222, path: /}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {port: 8222, path: "/healthz?js-server-only=true"}, timeoutSeconds: 5, periodSeconds: 5}
          resources: {{ toJson $nats.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
            {{- if $hasTls }}
            - {name: tls, mountPath: /etc/nats-tls, readOnly: true}
            {{- end }}
            {{- include "plimsoll.extra" (concat $who (list "extraVolumeMounts" 12)) }}
      volumes:
        - {name: config, configMap: {name: {{ include "plimsoll.name" . }}-nats}}
        {{- if $hasTls }}
        - {name: tls, secret: {{ include "plimsoll.secretVolume" (append $who (print (include "plimsoll.secrets" .) "-nats-tls")) }}}
        {{- end }}
        {{- include "plimsoll.extra" (concat $who (list "extraVolumes" 8)) }}
  {{- if not $nats.volume.enabled }}
        - {name: data, emptyDir: {}}
  {{- else }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $nats.volume.size }}}}
        {{- with $nats.volume.storageClassName }}
        storageClassName: {{ . }}
        {{- end }}
  {{- end }}
{{- end }}
