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
  name: {{ include "plimsoll.name" . }}-non-preempting
description: For Plimsoll's pods. They go first and are not preempted by workloads, but evict nobody.
value: 1000000000
preemptionPolicy: Never
{{- end }}
