{{ include "plimsoll.serviceAccount" (list . "aggregator") }}
---
{{ include "plimsoll.service" (list . "aggregator" 7420) }}
---
{{ include "plimsoll.peers" (list . "aggregator" 7420) }}
---
{{ include "plimsoll.deployment" (dict "root" . "component" "aggregator" "port" 7420 "args" list "usesApi" false) }}
