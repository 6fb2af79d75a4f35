{{- if and (eq (include "plimsoll.mode" (list . "sizing")) "apply") (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version) }}
{{- $name := print (include "plimsoll.name" .) "-sizing" }}
# RBAC cannot grant a dry run or one annotation, so this takes back the rest of the rights to create and patch pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{ include "plimsoll.allLabels" (list . "sizing") }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  matchConditions:
    - name: by-the-scheduler
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "plimsoll.name" . }}-scheduler"
  validations:
    - expression: >-
        request.operation != "CREATE" || request.dryRun
        {{- if eq (include "plimsoll.mode" (list . "placeholders")) "apply" }} || request.namespace == {{ quote .Release.Namespace }}{{ end }}
      message: Plimsoll's scheduler creates pods only in a dry run
    - expression: >-
        request.operation != "UPDATE" ||
        object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels
      message: Plimsoll's scheduler changes neither the spec nor the labels of a pod
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{ include "plimsoll.allLabels" (list . "sizing") }}
spec: {policyName: {{ $name }}, validationActions: [Deny]}
{{- end }}
