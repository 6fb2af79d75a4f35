{{/* What every pod's spec has. They are for the cluster's own scheduler, so that none waits for Plimsoll. */}}
{{- define "plimsoll.podSettings" -}}
schedulerName: default-scheduler
priorityClassName: {{ .Values.priorityClassName | default (print (include "plimsoll.name" .) "-non-preempting") }}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- if .Values.hostNetwork }}
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "plimsoll.placement" -}}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toJson }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{- define "plimsoll.containerSettings" -}}
imagePullPolicy: {{ .Values.imagePullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "plimsoll.apiServerEnv" -}}
{{- with .Values.apiServer.host -}}
- {name: KUBERNETES_SERVICE_HOST, value: {{ quote . }}}
- {name: KUBERNETES_SERVICE_PORT, value: {{ quote $.Values.apiServer.port }}}
{{- end }}
{{- end }}

{{/* A service's pod. Takes a dict of root, component, port, args and usesApi; a collector's may have onEveryNode and partition. */}}
{{- define "plimsoll.pod" -}}
{{- $ := .root }}{{ $who := list $ .component }}{{ $values := index $.Values .component -}}
{{- $name := include "plimsoll.name" $ }}{{ $secrets := include "plimsoll.secrets" $ -}}
{{- $hasPolicy := ne .component "collector" -}}
{{- $hasWebhook := and (eq .component "scheduler") (include "plimsoll.webhook" $) -}}
metadata:
  labels: {{- include "plimsoll.labels" $who | nindent 4 }}
    {{- with .partition }}
    plimsoll.dev/partition: {{ quote . }}
    {{- end }}
  {{- if and (eq .component "scheduler") $.Values.traceUrl }}
  annotations: {plimsoll.dev/trace-url: {{ quote $.Values.traceUrl }}}
  {{- end }}
spec:
  serviceAccountName: {{ $name }}-{{ .component }}
  automountServiceAccountToken: {{ .usesApi }}
  {{- include "plimsoll.podSettings" $ | nindent 2 }}
  {{- if .onEveryNode }}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: plimsoll.dev/measure, operator: NotIn, values: ["false"]}]
  {{- else }}
  {{- include "plimsoll.placement" $ | nindent 2 }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "plimsoll.labels" $who | nindent 10 }}
  {{- end }}
  containers:
    - name: {{ .component }}
      image: {{ quote $.Values.image }}
      {{- include "plimsoll.containerSettings" $ | nindent 6 }}
      command: [plimsoll-{{ .component }}]
      args: {{ concat .args $values.args | toJson }}
      env:
        - {name: PLIMSOLL_GRPC_ADDR, value: "{{ $.Values.listenOn }}:{{ .port }}"}
        - {name: PLIMSOLL_HTTP_ADDR, value: "{{ $.Values.listenOn }}:{{ add1 .port }}"}
        - {name: PLIMSOLL_TLS_DIR, value: /etc/plimsoll/tls}
        - {name: PLIMSOLL_LOG_FORMAT, value: json}
        - {name: PLIMSOLL_LOG_LEVEL, value: {{ quote $.Values.logLevel }}}
        - {name: PLIMSOLL_NATS_URL, value: {{ $.Values.nats.url | default (print "nats://" $name "-nats:4222") | quote }}}
        - {name: PLIMSOLL_NATS_USER, value: {{ .component }}}
        - {name: PLIMSOLL_NATS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ $secrets }}-nats, key: {{ .component }}}}}
        {{- with $.Values.otlpEndpoint }}
        - {name: PLIMSOLL_OTLP_ENDPOINT, value: {{ quote . }}}
        {{- end }}
        {{- if $hasPolicy }}
        - {name: PLIMSOLL_POLICY, value: /etc/plimsoll/policy/policy.yaml}
        {{- else if .onEveryNode }}
        - {name: PLIMSOLL_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        {{- end }}
        {{- include "plimsoll.apiServerEnv" $ | nindent 8 }}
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
        - {name: tls, mountPath: /etc/plimsoll/tls, readOnly: true}
        {{- if $hasWebhook }}
        - {name: webhook, mountPath: /etc/plimsoll/webhook, readOnly: true}
        {{- end }}
        {{- if $hasPolicy }}
        - {name: policy, mountPath: /etc/plimsoll/policy, readOnly: true}
        {{- else if .onEveryNode }}
        - {name: host, mountPath: /host, readOnly: true}
        {{- else if $values.prometheusSecret }}
        - {name: prometheus, mountPath: /etc/plimsoll/prometheus, readOnly: true}
        {{- end }}
  volumes:
    - {name: tls, secret: {secretName: {{ $secrets }}-{{ .component }}-tls, defaultMode: 288}}
    {{- if $hasWebhook }}
    - {name: webhook, secret: {secretName: {{ $secrets }}-webhook-tls, defaultMode: 288}}
    {{- end }}
    {{- if $hasPolicy }}
    - {name: policy, configMap: {name: {{ $name }}-policy}}
    {{- else if .onEveryNode }}
    - {name: host, hostPath: {path: /}}
    {{- else if $values.prometheusSecret }}
    - {name: prometheus, secret: {secretName: {{ $values.prometheusSecret }}, defaultMode: 288}}
    {{- end }}
{{- end }}
