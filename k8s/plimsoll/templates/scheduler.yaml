{{- $scheduler := .Values.scheduler -}}
{{- $sizing := include "plimsoll.mode" (list . "sizing") }}{{ $hasPlaceholders := eq (include "plimsoll.mode" (list . "placeholders")) "apply" -}}
{{ include "plimsoll.role" (list . "scheduler" "ClusterRole") }}
rules:
  - {apiGroups: [""], resources: [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, devicetaintrules], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io], resources: [podgroups], verbs: [list, watch]}
  {{- if not .Values.shadow }}
  # Deleting is for a victim that cannot be evicted, as the last resort.
  - {apiGroups: [""], resources: [pods], verbs: [get, delete]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status, persistentvolumes, persistentvolumeclaims], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # It creates and deletes only the claims that stand for extended resources.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, patch, create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  {{- if ((.Values.policy).gangs).replaceVolcano }}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, podgroups/status], verbs: [patch]}
  {{- end }}
  {{- end }}
  {{- if ne $sizing "none" }}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [list, watch]}
  {{- end }}
  {{- if eq $sizing "apply" }}
  # It patches one annotation, and creates only in a dry run. A ValidatingAdmissionPolicy holds it to that.
  - {apiGroups: [""], resources: [pods], verbs: [create, patch]}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  {{- end }}
---
{{- if and $scheduler.staticPod (or (eq $sizing "apply") $hasPlaceholders) }}
{{- fail "scheduler.staticPod has neither a webhook nor a namespace, so policy.sizing.mode and policy.placeholders.mode cannot be apply" }}
{{- end }}
{{- if and $scheduler.staticPod (or .Values.shadow (include "plimsoll.webhook" .)) }}
{{- fail "scheduler.staticPod replaces kube-scheduler, so it has no use for shadow or webhook.enabled" }}
{{- end }}
{{- $lease := ternary "default-scheduler" $scheduler.name $scheduler.staticPod }}
{{ include "plimsoll.leaseRole" (list . "scheduler" (print $lease (.Values.shadow | not | ternary "" "-shadow"))) }}
{{- if $hasPlaceholders }}
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [""], resources: [podtemplates], resourceNames: [{{ include "plimsoll.name" . }}-placeholder], verbs: [get]}
{{- end }}
{{- if not $scheduler.staticPod }}
{{- if eq $scheduler.name "default-scheduler" }}
{{- fail "scheduler.name default-scheduler would leave nothing to schedule the scheduler: use scheduler.staticPod" }}
{{- end }}
{{- $aggregator := .Values.aggregator.url | default (print "https://" (include "plimsoll.name" .) "-aggregator:7420") }}
{{- $args := list (print "--scheduler-name=" $scheduler.name) (print "--aggregator-url=" $aggregator) }}
{{- if .Values.shadow }}
{{- $args = append $args "--shadow" }}
{{- else if include "plimsoll.webhook" . }}
{{- $args = concat $args (list (print "--webhook-addr=" .Values.listenOn ":7442") "--webhook-tls-dir=/etc/plimsoll/webhook") }}
{{- with .Values.webhook.routes }}
{{- $args = append $args (print "--webhook-routes=" (join "," .)) }}
{{- end }}
{{- end }}
{{- with $scheduler.aliases }}
{{- $args = append $args (print "--scheduler-alias=" (join "," .)) }}
{{- end }}
{{- if $hasPlaceholders }}
{{- $args = append $args (print "--placeholder-template=" (include "plimsoll.name" .) "-placeholder") }}
{{- end }}
{{- with $scheduler.config }}
{{- $args = append $args "--scheduler-config=/etc/plimsoll/config/config.yaml" }}
---
# A Secret, because the file may hold the key for an extender.
apiVersion: v1
kind: Secret
metadata: {{- include "plimsoll.metadata" (list $ "scheduler" "config") | nindent 2 }}
data:
  config.yaml: {{ ternary . (toYaml .) (kindIs "string" .) | b64enc }}
{{- end }}
---
{{ include "plimsoll.serviceAccount" (list . "scheduler") }}
---
{{ include "plimsoll.service" (list . "scheduler" 7440) }}
---
{{ include "plimsoll.deployment" (dict "root" . "component" "scheduler" "port" 7440 "args" $args "usesApi" true) }}
{{- end }}
