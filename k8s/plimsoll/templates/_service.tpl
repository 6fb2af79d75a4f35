{{/* The four services. Both templates take a dict of root, component, port, args and usesApi; a collector's may have onEveryNode and partition. */}}

{{- define "plimsoll.serviceEnv" -}}
{{- $ := .root }}{{ $name := include "plimsoll.name" $ }}{{ $client := $.Values.nats.client | default dict -}}
- {name: PLIMSOLL_GRPC_ADDR, value: "{{ $.Values.listenOn }}:{{ .port }}"}
- {name: PLIMSOLL_HTTP_ADDR, value: "{{ $.Values.listenOn }}:{{ add1 .port }}"}
- {name: PLIMSOLL_TLS_DIR, value: /etc/plimsoll/tls}
- {name: PLIMSOLL_LOG_FORMAT, value: {{ $.Values.logFormat | default "json" }}}
- {name: PLIMSOLL_LOG_LEVEL, value: {{ quote $.Values.logLevel }}}
{{- $hasTls := include "plimsoll.natsHasTls" $ }}
- {name: PLIMSOLL_NATS_URL, value: {{ $.Values.nats.url | default (print ($hasTls | empty | ternary "nats" "tls") "://" $name "-nats:4222") | quote }}}
{{- if not $client.credsKey }}
- {name: PLIMSOLL_NATS_USER, value: {{ .component }}}
- {name: PLIMSOLL_NATS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ include "plimsoll.secrets" $ }}-nats, key: {{ .component }}}}}
{{- end }}
{{- if $hasTls }}
- {name: PLIMSOLL_NATS_CA_FILE, value: /etc/plimsoll/tls/ca.crt}
- {name: PLIMSOLL_NATS_SERVER_NAME, value: {{ $name }}-nats}
{{- end }}
{{- range $file := list "ca" "cert" "key" "creds" }}
{{- with index $client (print $file "Key") }}
{{- $_ := required "nats.client needs its secretName" $client.secretName }}
- {name: PLIMSOLL_NATS_{{ upper $file }}_FILE, value: {{ print "/etc/plimsoll/nats/" . | quote }}}
{{- end }}
{{- end }}
{{- if include "plimsoll.natsIsCluster" $ }}
- {name: PLIMSOLL_NATS_REPLICAS, value: "3"}
{{- end }}
{{- with $.Values.otlpEndpoint }}
- {name: PLIMSOLL_OTLP_ENDPOINT, value: {{ quote . }}}
{{- end }}
{{- if ne .component "collector" }}
- {name: PLIMSOLL_POLICY, value: /etc/plimsoll/policy/policy.yaml}
{{- else if .onEveryNode }}
- {name: PLIMSOLL_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
{{- end }}
{{- if eq .component "aggregator" }}
- {name: PLIMSOLL_PEER_URL, value: "https://{{ $name }}-aggregator-peers:{{ .port }}"}
{{- end }}
{{- include "plimsoll.apiServerEnv" $ }}
{{- end }}

{{- define "plimsoll.pod" -}}
{{- $ := .root }}{{ $who := list $ .component }}{{ $values := index $.Values .component -}}
{{- $name := include "plimsoll.name" $ }}{{ $prefix := include "plimsoll.secrets" $ -}}
{{- $hasWebhook := and (eq .component "scheduler") (include "plimsoll.webhook" $) -}}
{{- $labels := dict }}{{ $annotations := dict -}}
{{- with .partition }}{{ $_ := set $labels "plimsoll.dev/partition" . }}{{ end -}}
{{- if and (eq .component "scheduler") $.Values.traceUrl }}{{ $_ := set $annotations "plimsoll.dev/trace-url" $.Values.traceUrl }}{{ end -}}
{{- /* Each is mounted in /etc/plimsoll, under its key. */ -}}
{{- $secrets := dict "tls" (print $prefix "-" .component "-tls") -}}
{{- if $hasWebhook }}{{ $_ := set $secrets "webhook" (print $prefix "-webhook-tls") }}{{ end -}}
{{- if and $values.prometheusSecret (not .onEveryNode) }}{{ $_ := set $secrets "prometheus" $values.prometheusSecret }}{{ end -}}
{{- with $values.config }}
{{- $_ := set $secrets "config" (print $name "-scheduler-config") }}
{{- /* The file is read once, so a change must replace the pods. */}}
{{- $_ := set $annotations "plimsoll.dev/config-checksum" (toJson . | sha256sum) }}
{{- end -}}
{{- with ($.Values.nats.client).secretName }}{{ $_ := set $secrets "nats" . }}{{ end -}}
metadata: {{- include "plimsoll.podMetadata" (concat $who (list $labels $annotations)) | nindent 2 }}
spec:
  serviceAccountName: {{ $name }}-{{ .component }}
  automountServiceAccountToken: {{ .usesApi }}
  {{- include "plimsoll.podSettings" $who | nindent 2 }}
  {{- if .onEveryNode }}
  {{- include "plimsoll.everyNode" $ | nindent 2 }}
  {{- else }}
  {{- include "plimsoll.placement" $who | nindent 2 }}
  {{- end }}
  containers:
    - name: {{ .component }}
      {{- include "plimsoll.containerSettings" (append $who (include "plimsoll.serviceEnv" .)) | nindent 6 }}
      command: [plimsoll-{{ .component }}]
      args: {{ concat .args $values.args | toJson }}
      ports:
        - {name: grpc, containerPort: {{ .port }}}
        - {name: http, containerPort: {{ add1 .port }}}
        {{- if $hasWebhook }}
        - {name: webhook, containerPort: 7442}
        {{- end }}
      livenessProbe: {httpGet: {port: http, path: /livez}, timeoutSeconds: 5, failureThreshold: 6}
      readinessProbe: {httpGet: {port: http, path: /readyz}, timeoutSeconds: 5, periodSeconds: 5}
      resources: {{ toJson $values.resources }}
      volumeMounts:
        {{- range $volume, $_ := $secrets }}
        - {name: {{ $volume }}, mountPath: /etc/plimsoll/{{ $volume }}, readOnly: true}
        {{- end }}
        {{- if ne .component "collector" }}
        - {name: policy, mountPath: /etc/plimsoll/policy, readOnly: true}
        {{- else if .onEveryNode }}
        # Without propagation, it would keep other pods' volumes mounted after they have ended.
        - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
        {{- end }}
        {{- include "plimsoll.extra" (concat $who (list "extraVolumeMounts" 8)) }}
  volumes:
    {{- range $volume, $secret := $secrets }}
    - {name: {{ $volume }}, secret: {{ include "plimsoll.secretVolume" (append $who $secret) }}}
    {{- end }}
    {{- if ne .component "collector" }}
    - {name: policy, configMap: {name: {{ $name }}-policy}}
    {{- else if .onEveryNode }}
    - {name: host, hostPath: {path: /}}
    {{- end }}
    {{- include "plimsoll.extra" (concat $who (list "extraVolumes" 4)) }}
{{- end }}
