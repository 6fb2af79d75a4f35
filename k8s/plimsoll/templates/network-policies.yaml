{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
# Shuts every pod of the release, but for metrics and for the clients that are named.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "plimsoll.metadata" (list . "all") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "plimsoll.release" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- with $policy.scrapers }}
    - {from: {{ toJson . }}, ports: [{port: http}]}
    {{- end }}
    {{- with $policy.clients }}
    - {from: {{ toJson . }}, ports: [{port: grpc}]}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "plimsoll.metadata" (list . "aggregator") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "plimsoll.labels" (list . "aggregator") | nindent 6 }}
  ingress:
    - ports: [{port: grpc}]
      from:
        - podSelector:
            matchLabels: {{- include "plimsoll.labels" (list . "scheduler") | nindent 14 }}
        - podSelector:
            matchLabels: {{- include "plimsoll.labels" (list . "aggregator") | nindent 14 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "plimsoll.metadata" (list . "nats") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "plimsoll.labels" (list . "nats") | nindent 6 }}
  ingress:
    - ports: [{port: nats}]
      from:
        - podSelector:
            matchLabels: {{- include "plimsoll.release" . | nindent 14 }}
    {{- if include "plimsoll.natsIsCluster" . }}
    - ports: [{port: peers}]
      from:
        - podSelector:
            matchLabels: {{- include "plimsoll.labels" (list . "nats") | nindent 14 }}
    {{- end }}
{{- end }}
