{{- with $name := include "plimsoll.webhook" . }}
apiVersion: v1
kind: Service
metadata: {{- include "plimsoll.metadata" (list $ "webhook") | nindent 2 }}
spec:
  selector: {{- include "plimsoll.labels" (list $ "scheduler") | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{ include "plimsoll.allLabels" (list $ "webhook") }}
  annotations: {{ $.Values.webhook.annotations | default dict | toJson }}
webhooks:
  - name: route.plimsoll.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # Without an answer the pod goes to kube-scheduler.
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}, path: /route}
      {{- with $.Values.webhook.caBundle }}
      caBundle: {{ quote . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - {key: plimsoll.dev/scheduler, operator: In, values: [{{ quote $.Values.scheduler.name }}]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote $.Release.Namespace }}]}
{{- if $.Values.credentials.generate }}
---
{{ include "plimsoll.role" (list $ "credentials" "ClusterRole") }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
{{- end }}
{{- if $.Values.networkPolicy.enabled }}
---
# No selector can name the API server. The webhook tells nothing, and changes nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "plimsoll.metadata" (list $ "webhook") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "plimsoll.labels" (list $ "scheduler") | nindent 6 }}
  ingress:
    - ports: [{port: webhook}]
{{- end }}
{{- end }}
