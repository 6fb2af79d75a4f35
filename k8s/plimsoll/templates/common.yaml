{{- $policy := .Values.policy | default dict }}
{{- if and (eq (toString $policy.preset) "classic") (or (ne ($policy.strategy | default "balance") "balance") (eq (toString ($policy.rebalancing).enabled) "true")) }}
{{- fail "policy.preset classic allows only the strategy balance, and no rebalancing" }}
{{- end }}
{{- if and (eq (toString $policy.preset) "classic") (ne (($policy.placeholders).mode | default "none") "none") }}
{{- fail "policy.preset classic allows no placeholders" }}
{{- end }}
{{- $packs := eq (toString $policy.strategy) "pack" }}
{{- range $policy.pools }}{{ $packs = or $packs (eq (toString .strategy) "pack") }}{{ end }}
{{- if and (ne (($policy.consolidation).mode | default "none") "none") (not $packs) }}
{{- fail "policy.consolidation needs the strategy pack, for all nodes or for a pool" }}
{{- end }}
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
  labels: {{ include "plimsoll.allLabels" (list . "all") }}
description: For Plimsoll's pods. They go first and are not preempted by workloads, but evict nobody.
value: 1000000000
preemptionPolicy: Never
{{- end }}
