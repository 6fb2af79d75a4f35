{{- if eq (include "plimsoll.mode" (list . "placeholders")) "apply" }}
{{- $name := print (include "plimsoll.name" .) "-placeholder" }}{{ $who := list . "scheduler" }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}
  labels: {{ include "plimsoll.allLabels" (list . "placeholder") }}
description: For the pods by which Plimsoll asks for nodes. cluster-autoscaler ignores any lower priority.
value: -10
preemptionPolicy: Never
---
# It owns the pods that are made from it, so they go with it.
apiVersion: v1
kind: PodTemplate
metadata: {{- include "plimsoll.metadata" (list . "placeholder") | nindent 2 }}
template:
  # With the release's labels, the plimsoll command would take these pods for a service's.
  metadata:
    labels: {{ .Values.commonLabels | default dict | toJson }}
  spec:
    priorityClassName: {{ $name }}
    terminationGracePeriodSeconds: 0
    automountServiceAccountToken: false
    enableServiceLinks: false
    {{- with .Values.imagePullSecrets }}
    imagePullSecrets: {{ toJson . }}
    {{- end }}
    {{- if .Values.hostNetwork }}
    hostNetwork: true
    {{- end }}
    securityContext: {{ include "plimsoll.podSecurityContext" $who }}
    containers:
      - name: pause
        {{- pick (include "plimsoll.containerSettings" (append $who "[]") | fromYaml) "image" "imagePullPolicy" "securityContext" | toYaml | nindent 8 }}
        command: [plimsoll-probe, --pause]
{{- end }}
