{{- if not .Values.shadow -}}
{{ include "plimsoll.serviceAccount" (list . "annotator") }}
---
{{ include "plimsoll.role" (list . "annotator" "ClusterRole") }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
---
{{ include "plimsoll.leaseRole" (list . "annotator" "plimsoll-annotator") }}
---
{{ include "plimsoll.deployment" (dict "root" . "component" "annotator" "port" 7430 "args" list "usesApi" true) }}
{{- end }}
