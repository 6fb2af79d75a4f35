{{- $who := list . "collector" }}{{ $collector := .Values.collector -}}
{{ include "plimsoll.serviceAccount" $who }}
{{- $isLocal := eq $collector.source "host" }}{{ $kubelet := $collector.localKubelet | default dict }}
{{- $exporter := $collector.exporter | default dict }}{{ $isDirect := ($collector.kubelet).direct }}
{{- $usesApi := or (not $isLocal) $kubelet.enabled $collector.dcgmSelector | not | not }}
{{- $gpus := list }}{{ with $collector.dcgmSelector }}{{ $gpus = list (print "--dcgm-selector=" .) }}{{ end }}
{{- if $usesApi }}
---
{{ include "plimsoll.role" (append $who "ClusterRole") }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- if or (ne $collector.source "node-exporter") $collector.dcgmSelector }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
  {{- if or (and $isLocal $kubelet.enabled) (and (eq $collector.source "kubelet") $isDirect) }}
  - {apiGroups: [""], resources: [nodes/stats], verbs: [get]}
  {{- else if eq $collector.source "kubelet" }}
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
  {{- else if and (eq $collector.source "node-exporter") (eq ($exporter.scheme | toString) "https") }}
  # What kube-rbac-proxy asks of a client.
  - {nonResourceURLs: [/metrics], verbs: [get]}
  {{- end }}
{{- end }}
{{- if $isLocal }}
{{- $args := list "--source=host" "--proc-root=/host/proc" "--sys-root=/host/sys" "--fs-root=/host" }}
{{- if $kubelet.enabled }}
{{- $args = concat $args (list "--source=kubelet") (ternary (list "--kubelet-insecure-tls") list $kubelet.insecureTls) }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "plimsoll.metadata" $who | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels: {{- include "plimsoll.labels" $who | nindent 6 }}
  template: {{- include "plimsoll.pod" (dict "root" . "component" "collector" "port" 7410 "args" (concat $args $gpus) "usesApi" $usesApi "onEveryNode" true) | nindent 4 }}
{{- else }}
{{- range $index := until (int $collector.replicas) }}
{{- $args := list (print "--source=" $collector.source) (print "--partition=" $index "/" $collector.replicas) }}
{{- if eq $collector.source "prometheus" }}
{{- $args = append $args (print "--prometheus-url=" (required "collector.source prometheus needs collector.prometheusUrl" $collector.prometheusUrl)) }}
{{- with $collector.prometheusSelector }}{{ $args = append $args (print "--prometheus-selector=" .) }}{{ end }}
{{- range $name, $value := $collector.prometheusHeaders }}{{ $args = append $args (print "--prometheus-header=" $name ": " $value) }}{{ end }}
{{- else if eq $collector.source "node-exporter" }}
{{- if eq ($exporter.scheme | toString) "https" }}{{ $args = append $args "--exporter-scheme=https" }}{{ end }}
{{- if $exporter.insecureTls }}{{ $args = append $args "--exporter-insecure-tls" }}{{ end }}
{{- else if $isDirect }}
{{- $args = append $args "--kubelet-direct" }}
{{- if $collector.kubelet.insecureTls }}{{ $args = append $args "--kubelet-insecure-tls" }}{{ end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "plimsoll.metadata" (append $who $index) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "plimsoll.labels" $who | nindent 6 }}
      plimsoll.dev/partition: {{ quote $index }}
  template: {{- include "plimsoll.pod" (dict "root" $ "component" "collector" "port" 7410 "args" (concat $args $gpus) "usesApi" true "partition" (toString $index)) | nindent 4 }}
{{- end }}
{{- end }}
