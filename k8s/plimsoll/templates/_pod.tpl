{{/* What all pods and containers share. Each of these takes (list $ "component" ...). */}}

{{/* Takes a dict of more labels, and one of more annotations. */}}
{{- define "plimsoll.podMetadata" -}}
{{- $ := first . }}{{ $who := slice . 0 2 -}}
{{- $theirs := include "plimsoll.merged" (append $who "podLabels") | fromJson -}}
labels: {{ merge (include "plimsoll.labels" $who | fromYaml) (index . 2) $theirs ($.Values.commonLabels | default dict) | toJson }}
{{- with merge dict (index . 3) (include "plimsoll.merged" (append $who "podAnnotations") | fromJson) }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes the name of the value, and its defaults. As JSON, without the keys that are null or `none`. */}}
{{- define "plimsoll.securityContext" -}}
{{- $values := (first .).Values }}{{ $key := index . 2 }}{{ $context := dict -}}
{{- $defaults := ternary dict (last .) (hasKey $values $key) -}}
{{- range $source := list $defaults (include "plimsoll.merged" (initial .) | fromJson) }}
{{- range $name, $value := $source }}
{{- if or (kindIs "invalid" $value) (eq (toString $value) "none") }}{{ $_ := unset $context $name }}
{{- else }}{{ $_ := set $context $name $value }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $context -}}
{{- end }}

{{- define "plimsoll.podSecurityContext" -}}
{{- $defaults := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- $context := include "plimsoll.securityContext" (concat . (list "podSecurityContext" $defaults)) | fromJson -}}
{{- /* A container runtime refuses a group without a user. */ -}}
{{- hasKey $context "runAsUser" | ternary $context (omit $context "runAsGroup") | toJson -}}
{{- end }}

{{/* Takes a Secret's name. Its files belong to root, so without an fsGroup only their mode lets the pod read them. */}}
{{- define "plimsoll.secretVolume" -}}
{{- $hasGroup := hasKey (include "plimsoll.podSecurityContext" (initial .) | fromJson) "fsGroup" -}}
{secretName: {{ last . | quote }}, defaultMode: {{ ternary 288 292 $hasGroup }}}
{{- end }}

{{/* The pods are for the cluster's own scheduler, so that none waits for Plimsoll. */}}
{{- define "plimsoll.podSettings" -}}
{{- $ := first . }}{{ $own := index $.Values (index . 1) -}}
schedulerName: default-scheduler
priorityClassName: {{ $own.priorityClassName | default $.Values.priorityClassName | default (print (include "plimsoll.name" $) "-non-preempting") }}
enableServiceLinks: false
{{- with $.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- if $.Values.hostNetwork }}
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
{{- end }}
securityContext: {{ include "plimsoll.podSecurityContext" . }}
{{- end }}

{{- define "plimsoll.placement" -}}
{{- $ := first . }}{{ $own := index $.Values (index . 1) -}}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") (include "plimsoll.merged" (append . "nodeSelector") | fromJson) | toJson }}
tolerations: {{ include "plimsoll.joined" (append . "tolerations") }}
{{- with $own.affinity | default $.Values.affinity }}
affinity: {{ toJson . }}
{{- end }}
{{- $selector := dict "labelSelector" (dict "matchLabels" (include "plimsoll.labels" . | fromYaml)) }}
{{- $constraints := list }}{{ $keys := list }}
{{- range $own.topologySpreadConstraints | default $.Values.topologySpreadConstraints }}
{{- $constraints = append $constraints (ternary . (merge dict . $selector) (hasKey . "labelSelector")) }}
{{- $keys = append $keys .topologyKey }}
{{- end }}
{{- if not (has "kubernetes.io/hostname" $keys) }}
{{- $byNode := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
{{- $constraints = append $constraints (merge $byNode $selector) }}
{{- end }}
topologySpreadConstraints: {{ toJson $constraints }}
{{- end }}

{{/* For the DaemonSet, which only the collector's own values narrow. Fargate and virtual-kubelet run none. */}}
{{- define "plimsoll.everyNode" -}}
{{- $own := .Values.collector }}{{ $measured := list -}}
{{- range $key, $value := dict "plimsoll.dev/measure" "false" "eks.amazonaws.com/compute-type" "fargate" "type" "virtual-kubelet" }}
{{- $measured = append $measured (dict "key" $key "operator" "NotIn" "values" (list $value)) }}
{{- end }}
{{- $affinity := deepCopy ($own.affinity | default dict) }}{{ $required := "requiredDuringSchedulingIgnoredDuringExecution" }}{{ $terms := list }}
{{- range dig "nodeAffinity" $required "nodeSelectorTerms" (list dict) $affinity }}
{{- $terms = append $terms (set . "matchExpressions" (concat $measured (.matchExpressions | default list))) }}
{{- end -}}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") ($own.nodeSelector | default dict) | toJson }}
tolerations: {{ $own.tolerations | default (list (dict "operator" "Exists")) | toJson }}
affinity: {{ mergeOverwrite $affinity (dict "nodeAffinity" (dict $required (dict "nodeSelectorTerms" $terms))) | toJson }}
{{- end }}

{{/* Takes a string or a map, and the defaults of the map's repository and tag. */}}
{{- define "plimsoll.image" -}}
{{- $image := first . | default dict }}
{{- if kindIs "string" $image }}{{ quote $image }}
{{- else }}
{{- $repository := list $image.registry ($image.repository | default (index . 1)) | compact | join "/" }}
{{- $tag := $image.tag | default (last .) }}{{ if kindIs "float64" $tag }}{{ $tag = int64 $tag }}{{ end }}
{{- $version := $image.digest | empty | ternary (print ":" $tag) (print "@" $image.digest) }}
{{- print $repository $version | quote }}
{{- end }}
{{- end }}

{{/* Takes the container's own variables as well, in YAML. One of the user's replaces ours of the same name. */}}
{{- define "plimsoll.containerSettings" -}}
{{- $ := first . }}{{ $who := initial . }}{{ $isNats := eq (index . 1) "nats" -}}
{{- $image := ternary $.Values.nats.image $.Values.image $isNats -}}
{{- $defaults := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
image: {{ include "plimsoll.image" (prepend (ternary (list "nats" "2.15.1-alpine") (list "plimsoll" $.Chart.AppVersion) $isNats) $image) }}
imagePullPolicy: {{ (ternary $image dict (kindIs "map" $image)).pullPolicy | default $.Values.imagePullPolicy }}
securityContext: {{ include "plimsoll.securityContext" (concat $who (list "securityContext" $defaults)) }}
{{- $env := list }}
{{- range $variable := concat (last . | fromYamlArray) (include "plimsoll.joined" (append $who "extraEnv") | fromJsonArray) }}
{{- range $env }}{{ if eq .name $variable.name }}{{ $env = without $env . }}{{ end }}{{ end }}
{{- $env = append $env $variable }}
{{- end }}
env:
  {{- range $env }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Takes "extraVolumes" or "extraVolumeMounts" as well, and an indentation. Gives more items of a list. */}}
{{- define "plimsoll.extra" -}}
{{- $width := last . }}
{{- range include "plimsoll.joined" (initial .) | fromJsonArray }}{{ print "- " (toJson .) | nindent $width }}{{ end }}
{{- end }}

{{- define "plimsoll.apiServerEnv" -}}
{{- with .Values.apiServer.host }}
- {name: KUBERNETES_SERVICE_HOST, value: {{ quote . }}}
- {name: KUBERNETES_SERVICE_PORT, value: {{ quote $.Values.apiServer.port }}}
{{- end }}
{{- end }}
