apiVersion: v1
kind: ConfigMap
metadata: {{- include "plimsoll.metadata" (list . "policy") | nindent 2 }}
data:
  policy.yaml: {{ toYaml .Values.policy | quote }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "plimsoll.name" . }}
description: The highest priority that is not the system's own, for Plimsoll's pods.
value: 1000000000
{{- end }}
