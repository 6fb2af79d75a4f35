{{- define "plimsoll.credentialsJob" -}}
backoffLimit: 10
template:
  metadata:
    labels: {{- include "plimsoll.labels" (list . "credentials") | nindent 6 }}
  spec:
    serviceAccountName: {{ include "plimsoll.name" . }}-credentials
    restartPolicy: OnFailure
    {{- include "plimsoll.podSettings" . | nindent 4 }}
    {{- include "plimsoll.placement" . | nindent 4 }}
    containers:
      - name: credentials
        image: {{ quote .Values.image }}
        {{- include "plimsoll.containerSettings" . | nindent 8 }}
        command: [plimsoll-credentials]
        env:
          - {name: PLIMSOLL_PREFIX, value: {{ include "plimsoll.secrets" . | quote }}}
          {{- with include "plimsoll.webhook" . }}
          - {name: PLIMSOLL_WEBHOOK, value: {{ . }}}
          {{- end }}
          {{- include "plimsoll.apiServerEnv" . | nindent 10 }}
        resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 128Mi}}
{{- end }}

{{- if .Values.credentials.generate }}
{{- $who := list . "credentials" }}{{ $job := include "plimsoll.credentialsJob" . }}
{{ include "plimsoll.serviceAccount" $who }}
---
{{ include "plimsoll.role" (append $who "Role") }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, update]
    resourceNames:
      {{- range list "nats" "ca" "collector-tls" "aggregator-tls" "annotator-tls" "scheduler-tls" "client-tls" "webhook-tls" }}
      - {{ include "plimsoll.secrets" $ }}-{{ . }}
      {{- end }}
---
# A Job cannot be changed, so its name follows its content.
apiVersion: batch/v1
kind: Job
metadata: {{- include "plimsoll.metadata" (append $who (sha256sum $job | trunc 8)) | nindent 2 }}
spec: {{- $job | nindent 2 }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "plimsoll.metadata" $who | nindent 2 }}
spec:
  schedule: "17 3 * * 2"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec: {{- $job | nindent 6 }}
{{- end }}
