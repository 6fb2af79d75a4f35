{{/*
The templates that are about one component take (list $ "component" ...).
`helm upgrade --reuse-values` leaves out the values that an older chart lacked, so each of those may be absent.
*/}}

{{- define "plimsoll.name" -}}
{{- $usual := ternary .Release.Name (print .Release.Name "-plimsoll") (contains "plimsoll" .Release.Name) -}}
{{- .Values.fullnameOverride | default $usual | trunc 36 | trimSuffix "-" -}}
{{- end }}

{{- define "plimsoll.secrets" -}}
{{- .Values.credentials.prefix | default (include "plimsoll.name" .) -}}
{{- end }}

{{/* Takes a section of the policy. Its mode, which is none in shadow. */}}
{{- define "plimsoll.mode" -}}
{{- $values := (first .).Values }}{{ $section := index ($values.policy | default dict) (last .) | default dict -}}
{{- ternary "none" ($section.mode | default "none") ($values.shadow | default false) -}}
{{- end }}

{{/* The name of the webhooks' objects, or nothing if there is no webhook. */}}
{{- define "plimsoll.webhook" -}}
{{- $sizes := eq (include "plimsoll.mode" (list . "sizing")) "apply" -}}
{{- if and (or (.Values.webhook).enabled $sizes) (not .Values.shadow) }}{{ include "plimsoll.name" . }}-webhook{{ end -}}
{{- end }}

{{- define "plimsoll.release" -}}
app.kubernetes.io/name: plimsoll
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "plimsoll.labels" -}}
{{ include "plimsoll.release" (first .) }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* What a component's objects have, as JSON. Its selector is a part of that. */}}
{{- define "plimsoll.allLabels" -}}
{{- $ := first . -}}
{{- $chart := dict "app.kubernetes.io/managed-by" $.Release.Service "helm.sh/chart" (print $.Chart.Name "-" $.Chart.Version | replace "+" "_") -}}
{{- merge (include "plimsoll.labels" . | fromYaml) ($.Values.commonLabels | default dict) $chart | toJson -}}
{{- end }}

{{/* Takes the name of a map as well. The chart's, overlaid with the component's, as JSON. */}}
{{- define "plimsoll.merged" -}}
{{- $values := (first .).Values }}{{ $key := last . }}{{ $merged := dict -}}
{{- range $source := list (index $values $key) (index $values (index . 1) $key) }}
{{- range $name, $value := $source }}{{ $_ := set $merged $name $value }}{{ end }}
{{- end }}
{{- toJson $merged -}}
{{- end }}

{{/* The same for a list: the chart's, and then the component's. */}}
{{- define "plimsoll.joined" -}}
{{- $values := (first .).Values }}{{ $key := last . -}}
{{- concat (index $values $key | default list) (index $values (index . 1) $key | default list) | default list | toJson -}}
{{- end }}

{{/* A third item is added to the name. */}}
{{- define "plimsoll.metadata" -}}
{{- $ := first . -}}
name: {{ prepend (rest .) (include "plimsoll.name" $) | join "-" }}
namespace: {{ quote $.Release.Namespace }}
labels: {{ include "plimsoll.allLabels" . }}
{{- end }}

{{- define "plimsoll.serviceAccount" -}}
{{- $values := (first .).Values -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "plimsoll.metadata" . | nindent 2 }}
  {{- with merge dict (((index $values (index . 1)).serviceAccount).annotations | default dict) (($values.serviceAccount).annotations | default dict) }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Takes "Role" or "ClusterRole" as well. Ends with the role, whose rules must follow. */}}
{{- define "plimsoll.role" -}}
{{- $ := first . }}{{ $component := index . 1 }}{{ $kind := index . 2 -}}
{{- $name := print (include "plimsoll.name" $) "-" $component -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ quote $.Release.Namespace }}
  {{- end }}
  labels: {{ include "plimsoll.allLabels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  {{- if and (eq $component "scheduler") $.Values.scheduler.staticPod }}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:kube-scheduler"}
  {{- else }}
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ quote $.Release.Namespace }}
  {{- end }}
  labels: {{ include "plimsoll.allLabels" . }}
{{- end }}

{{/* Takes the name of the Lease as well. */}}
{{- define "plimsoll.leaseRole" -}}
{{ include "plimsoll.role" (list (first .) (index . 1) "Role") }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ index . 2 | quote }}], verbs: [get, update]}
{{- end }}

{{/* Takes the port as well. */}}
{{- define "plimsoll.service" -}}
apiVersion: v1
kind: Service
metadata: {{- include "plimsoll.metadata" (initial .) | nindent 2 }}
spec:
  selector: {{- include "plimsoll.labels" . | nindent 4 }}
  ports:
    - {name: {{ ternary "nats" "grpc" (eq (index . 1) "nats") }}, port: {{ last . }}}
{{- end }}

{{/* The same for `<component>-peers`, whose name leads to each pod, ready or not. */}}
{{- define "plimsoll.peers" -}}
apiVersion: v1
kind: Service
metadata: {{- include "plimsoll.metadata" (append (initial .) "peers") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "plimsoll.labels" . | nindent 4 }}
  ports:
    - {name: peers, port: {{ last . }}}
{{- end }}

{{- define "plimsoll.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "plimsoll.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "plimsoll.labels" . | nindent 6 }}
{{- end }}

{{/* A Deployment and its budget. Takes what "plimsoll.pod" does. */}}
{{- define "plimsoll.deployment" -}}
{{- $who := list .root .component -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "plimsoll.metadata" $who | nindent 2 }}
spec:
  replicas: {{ (index .root.Values .component).replicas }}
  selector:
    matchLabels: {{- include "plimsoll.labels" $who | nindent 6 }}
  template: {{- include "plimsoll.pod" . | nindent 4 }}
---
{{ include "plimsoll.budget" $who }}
{{- end }}
