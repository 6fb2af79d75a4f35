{{- define "plimsoll.credentialsEnv" -}}
- {name: PLIMSOLL_PREFIX, value: {{ include "plimsoll.secrets" . | quote }}}
{{- with include "plimsoll.webhook" . }}
- {name: PLIMSOLL_WEBHOOK, value: {{ . }}}
{{- end }}
{{- if include "plimsoll.natsHasTls" . }}
{{- $nats := print (include "plimsoll.name" .) "-nats" }}
- {name: PLIMSOLL_NATS_HOST, value: "{{ $nats }},{{ $nats }}.{{ .Release.Namespace }}.svc,*.{{ include "plimsoll.natsDomain" . }}"}
{{- end }}
{{- include "plimsoll.apiServerEnv" . }}
{{- end }}

{{- define "plimsoll.credentialsJob" -}}
{{- $who := list . "credentials" -}}
backoffLimit: 10
template:
  metadata: {{- include "plimsoll.podMetadata" (concat $who (list dict dict)) | nindent 4 }}
  spec:
    serviceAccountName: {{ include "plimsoll.name" . }}-credentials
    restartPolicy: OnFailure
    {{- include "plimsoll.podSettings" $who | nindent 4 }}
    {{- include "plimsoll.placement" $who | nindent 4 }}
    containers:
      - name: credentials
        {{- include "plimsoll.containerSettings" (append $who (include "plimsoll.credentialsEnv" .)) | nindent 8 }}
        command: [plimsoll-credentials]
        resources: {{ .Values.credentials.resources | default (dict "requests" (dict "cpu" "10m" "memory" "32Mi") "limits" (dict "memory" "128Mi")) | toJson }}
        volumeMounts: {{ include "plimsoll.joined" (append $who "extraVolumeMounts") }}
    volumes: {{ include "plimsoll.joined" (append $who "extraVolumes") }}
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
      {{- range list "nats" "ca" "collector-tls" "aggregator-tls" "annotator-tls" "scheduler-tls" "client-tls" "webhook-tls" "nats-tls" }}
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
  # A webhook's object that is made again from the manifest trusts nobody until the next run.
  schedule: {{ include "plimsoll.webhook" . | empty | ternary "17 3 * * 2" "*/5 * * * *" | quote }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec: {{- $job | nindent 6 }}
      # One that hangs would forbid every later run.
      activeDeadlineSeconds: 600
{{- end }}
