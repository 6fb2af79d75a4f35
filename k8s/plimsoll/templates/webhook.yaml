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
  annotations: {{ ($.Values.webhook).annotations | default dict | toJson }}
webhooks:
  {{- $hooks := dict }}
  {{- if ($.Values.webhook).enabled }}{{ $_ := set $hooks "route" (list "plimsoll.dev/scheduler" $.Values.scheduler.name) }}{{ end }}
  {{- if eq (include "plimsoll.mode" (list $ "sizing")) "apply" }}{{ $_ := set $hooks "size" (list "plimsoll.dev/sizing" "cpu" "cpu-memory") }}{{ end }}
  {{- range $path, $label := $hooks }}
  - name: {{ $path }}.plimsoll.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # Without an answer the pod stays as it is.
    failurePolicy: Ignore
    timeoutSeconds: 2
    {{- if eq $path "size" }}
    # Another webhook may add a sidecar.
    reinvocationPolicy: IfNeeded
    {{- end }}
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}, path: /{{ $path }}}
      {{- with ($.Values.webhook).caBundle }}
      caBundle: {{ quote . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - {key: {{ first $label }}, operator: In, values: {{ rest $label | toJson }}}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote $.Release.Namespace }}]}
  {{- end }}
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
