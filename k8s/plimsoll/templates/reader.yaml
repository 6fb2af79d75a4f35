# What the plimsoll command needs in this namespace. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "plimsoll.metadata" (list . "reader") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "plimsoll.secrets" . }}-client-tls], verbs: [get]}
