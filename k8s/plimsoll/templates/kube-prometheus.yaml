{{- $stack := .Values.monitoring.kubePrometheus | default dict }}
{{- if $stack.enabled }}
{{- $who := list . "prometheus" }}{{ $name := print (include "plimsoll.name" .) "-prometheus" }}
{{- $namespace := $stack.namespace | default "monitoring" }}{{ $prometheus := $stack.name | default "k8s" }}
# Its Prometheus may look for targets only in the namespaces that have such a Role.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "plimsoll.metadata" $who | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [services, endpoints, pods], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "plimsoll.metadata" $who | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: prometheus-{{ $prometheus }}, namespace: {{ quote $namespace }}}
{{- if eq .Values.collector.source "prometheus" }}
---
# Its own NetworkPolicy admits only its own clients.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ set (include "plimsoll.metadata" $who | fromYaml) "namespace" $namespace | toJson }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: prometheus, app.kubernetes.io/instance: {{ quote $prometheus }}}
  ingress:
    - ports: [{port: 9090}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "plimsoll.labels" (list . "collector") | nindent 14 }}
{{- end }}
{{- end }}
