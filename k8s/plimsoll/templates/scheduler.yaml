{{- $scheduler := .Values.scheduler -}}
{{ include "plimsoll.role" (list . "scheduler" "ClusterRole") }}
rules:
  - {apiGroups: [""], resources: [nodes, namespaces, services, replicationcontrollers], verbs: [list, watch]}
  # Deleting is for breaking a disruption budget as the last resort.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [list, watch, patch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
{{ include "plimsoll.leaseRole" (list . "scheduler" (ternary "default-scheduler" $scheduler.name $scheduler.staticPod)) }}
{{- if not $scheduler.staticPod }}
{{- if eq $scheduler.name "default-scheduler" }}
{{- fail "scheduler.name default-scheduler would leave nothing to schedule the scheduler: use scheduler.staticPod" }}
{{- end }}
{{- $aggregator := .Values.aggregator.url | default (print "https://" (include "plimsoll.name" .) "-aggregator:7420") }}
{{- $args := list (print "--scheduler-name=" $scheduler.name) (print "--aggregator-url=" $aggregator) }}
---
{{ include "plimsoll.serviceAccount" (list . "scheduler") }}
---
{{ include "plimsoll.service" (list . "scheduler" 7440) }}
---
{{ include "plimsoll.deployment" (dict "root" . "component" "scheduler" "port" 7440 "args" $args "usesApi" true) }}
{{- end }}
