# What the plimsoll command needs in this namespace. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "plimsoll.metadata" (list . "reader") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  # For `plimsoll doctor`, to say why a pod is missing or does not start.
  - {apiGroups: [""], resources: [persistentvolumeclaims, events], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "plimsoll.secrets" . }}-client-tls], verbs: [get]}
