{{- if not .Values.nats.deploy }}
{{- $_ := required "nats.deploy false needs nats.url" .Values.nats.url }}
{{- else }}
{{- $who := list . "nats" }}{{ $nats := .Values.nats }}
{{- /* The streams that each user may write to, and those that it may read. */}}
{{- $users := dict
  "collector" (dict "writes" (list "samples" "usage") "reads" list)
  "aggregator" (dict "writes" (list "load" "checkpoints" "members" "profiles") "reads" (list "samples" "usage" "load" "checkpoints" "members" "profiles"))
  "annotator" (dict "writes" list "reads" (list "load"))
  "scheduler" (dict "writes" (list "decisions") "reads" (list "decisions")) }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "plimsoll.metadata" $who | nindent 2 }}
data:
  nats.conf: |
    jetstream {max_file_store: 1GB, max_memory_store: 16MB}
    authorization {
      users = [
        {{- range $user, $rights := $users }}
        {
          user: {{ $user }}
          password: ${{ upper $user }}_PASSWORD
          permissions {
            subscribe: "_INBOX_{{ $user }}.>"
            publish: [
              {{- range concat $rights.writes $rights.reads | uniq }}
              "$JS.API.STREAM.INFO.PLIMSOLL_{{ upper . }}"
              "$JS.API.STREAM.CREATE.PLIMSOLL_{{ upper . }}"
              {{- end }}
              {{- range $rights.writes }}
              "plimsoll.v1.{{ . }}.>"
              {{- end }}
              {{- range $rights.reads }}
              "$JS.API.STREAM.MSG.GET.PLIMSOLL_{{ upper . }}"
              {{- if ne . "decisions" }}
              "$JS.API.CONSUMER.CREATE.PLIMSOLL_{{ upper . }}"
              "$JS.API.CONSUMER.CREATE.PLIMSOLL_{{ upper . }}.>"
              "$JS.API.CONSUMER.MSG.NEXT.PLIMSOLL_{{ upper . }}.*"
              {{- end }}
              {{- end }}
              {{- if eq $user "aggregator" }}
              "$JS.API.STREAM.PURGE.PLIMSOLL_LOAD"
              "$JS.API.STREAM.PURGE.PLIMSOLL_CHECKPOINTS"
              "$JS.API.STREAM.PURGE.PLIMSOLL_PROFILES"
              "$JS.API.STREAM.INFO.KV_plimsoll-shards"
              "$JS.API.STREAM.CREATE.KV_plimsoll-shards"
              "$JS.API.STREAM.MSG.GET.KV_plimsoll-shards"
              "$KV.plimsoll-shards.*"
              {{- end }}
            ]
          }
        }
        {{- end }}
        {{- range $nats.extraUsers }}
        {{ . }}
        {{- end }}
      ]
    }
---
{{ include "plimsoll.service" (append $who 4222) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "plimsoll.metadata" $who | nindent 2 }}
spec:
  serviceName: {{ include "plimsoll.name" . }}-nats
  selector:
    matchLabels: {{- include "plimsoll.labels" $who | nindent 6 }}
  template:
    metadata:
      labels: {{- include "plimsoll.labels" $who | nindent 8 }}
      annotations:
        # NATS reads its users only at its start.
        plimsoll.dev/users: {{ list .Chart.Version $users $nats.extraUsers | toJson | sha256sum }}
    spec:
      automountServiceAccountToken: false
      {{- include "plimsoll.podSettings" . | nindent 6 }}
      {{- include "plimsoll.placement" . | nindent 6 }}
      containers:
        - name: nats
          image: {{ quote $nats.image }}
          {{- include "plimsoll.containerSettings" . | nindent 10 }}
          command: [nats-server, --config=/etc/nats/nats.conf, --store_dir=/data, --http_port=8222]
          env:
            {{- range keys $users | sortAlpha }}
            - {name: {{ upper . }}_PASSWORD, valueFrom: {secretKeyRef: {name: {{ include "plimsoll.secrets" $ }}-nats, key: {{ . }}}}}
            {{- end }}
          ports:
            - {name: nats, containerPort: 4222}
          livenessProbe: {httpGet: {port: 8222, path: /}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {port: 8222, path: /healthz}, timeoutSeconds: 5, periodSeconds: 5}
          resources: {{ toJson $nats.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: {{ include "plimsoll.name" . }}-nats}}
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
