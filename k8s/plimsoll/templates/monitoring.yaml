{{- $monitoring := .Values.monitoring }}
{{- $metadata := merge (include "plimsoll.metadata" (list . "monitoring") | fromYaml) (dict "labels" $monitoring.labels) }}
{{- if $monitoring.serviceMonitor }}
apiVersion: v1
kind: Service
metadata: {{ toJson $metadata }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "plimsoll.release" . | nindent 4 }}
  ports:
    - {name: http, port: 7400, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels: {{- include "plimsoll.labels" (list . "monitoring") | nindent 6 }}
  endpoints:
    - {port: http, honorLabels: true}
{{- end }}
{{- if $monitoring.alertRules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ merge (dict "labels" (dict "grafana_dashboard" "1")) $metadata | toJson }}
data:
  plimsoll.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
