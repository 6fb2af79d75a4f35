{{/* The templates that ask a question give nothing for no. */}}

{{- define "plimsoll.natsIsCluster" -}}
{{- if gt (int .Values.nats.replicas) 1 }}yes{{ end -}}
{{- end }}

{{/* Whoever brings the Secrets has to ask for it, since it needs one more. So does whoever gives a url, which may lead elsewhere. */}}
{{- define "plimsoll.natsHasTls" -}}
{{- $enabled := (.Values.nats.tls).enabled -}}
{{- if and .Values.nats.deploy (ternary $enabled (and .Values.credentials.generate (not .Values.nats.url)) (kindIs "bool" $enabled)) }}yes{{ end -}}
{{- end }}

{{/* A NATS that has taken plain connections goes on doing so, for the pods that are still to be replaced. */}}
{{- define "plimsoll.natsTakesPlaintext" -}}
{{- $required := (.Values.nats.tls).required }}
{{- if kindIs "bool" $required }}{{ if not $required }}yes{{ end }}
{{- else }}
{{- with ((lookup "v1" "ConfigMap" .Release.Namespace (print (include "plimsoll.name" .) "-nats")).data) }}
{{- $config := get . "nats.conf" }}
{{- if or (contains "allow_non_tls" $config) (not (contains "cert_file" $config)) }}yes{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
A StatefulSet can neither gain nor lose a volume or the way it starts a cluster, so each of those has a name of its
own. An older chart used the name of the one with a volume for both kinds of single server.
*/}}
{{- define "plimsoll.natsName" -}}
{{- $name := print (include "plimsoll.name" .) "-nats" }}{{ $hasVolume := .Values.nats.volume.enabled }}
{{- if include "plimsoll.natsIsCluster" . }}{{ $name }}-ha{{ if not $hasVolume }}-local{{ end }}
{{- else if not $hasVolume }}{{ $name }}-local
{{- else }}
{{- $live := lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- $isTaken := and $live (not ($live.spec).volumeClaimTemplates) }}
{{- $name }}{{ if or $isTaken (lookup "apps/v1" "StatefulSet" .Release.Namespace (print $name "-volume")) }}-volume{{ end }}
{{- end }}
{{- end }}

{{/* What the names of a cluster's servers end in. */}}
{{- define "plimsoll.natsDomain" -}}
{{ include "plimsoll.name" . }}-nats-peers.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "plimsoll.natsConfig" -}}
{{- /* The streams that each user may write to, and those that it may read. */}}
{{- $users := dict
  "collector" (dict "writes" (list "samples" "usage") "reads" list)
  "aggregator" (dict "writes" (list "load" "checkpoints" "members" "profiles" "histories") "reads" (list "samples" "usage" "load" "checkpoints" "members" "profiles" "histories"))
  "annotator" (dict "writes" list "reads" (list "load"))
  "scheduler" (dict "writes" (list "decisions" "moves" "trials") "reads" (list "decisions" "moves" "trials")) -}}
jetstream {max_file_store: 1GB, max_memory_store: 16MB}
{{- $files := `cert_file: "/etc/nats-tls/tls.crt", key_file: "/etc/nats-tls/tls.key"` }}
{{- if include "plimsoll.natsHasTls" . }}
tls { {{ $files }}, timeout: 5 }
{{- if include "plimsoll.natsTakesPlaintext" . }}
allow_non_tls: true
{{- end }}
{{- end }}
{{- if include "plimsoll.natsIsCluster" . }}
server_name: $SERVER_NAME
cluster {
  name: plimsoll
  port: 6222
  # Clients come through the Service.
  no_advertise: true
  # The services' certificates are from the same authority, and must not pass for a server's.
  tls { {{ $files }}, ca_file: "/etc/nats-tls/ca.crt", verify_cert_and_check_known_urls: true, timeout: 5 }
  routes = [
    {{- range $index := until (int .Values.nats.replicas) }}
    "nats://{{ include "plimsoll.natsName" $ }}-{{ $index }}.{{ include "plimsoll.natsDomain" $ }}:6222"
    {{- end }}
  ]
}
{{- end }}
authorization {
  users = [
    {{- range $user, $rights := $users }}
    {
      user: {{ $user }}
      password: ${{ upper $user }}_PASSWORD
      permissions {
        subscribe: "_INBOX_{{ $user }}.>"
        publish: [
          {{- range concat $rights.writes $rights.reads | uniq }}
          "$JS.API.STREAM.INFO.PLIMSOLL_{{ upper . }}"
          "$JS.API.STREAM.CREATE.PLIMSOLL_{{ upper . }}"
          {{- end }}
          {{- range $rights.writes }}
          "plimsoll.v1.{{ . }}.>"
          {{- end }}
          {{- range $rights.reads }}
          "$JS.API.STREAM.MSG.GET.PLIMSOLL_{{ upper . }}"
          {{- if not (has . (list "decisions" "trials")) }}
          "$JS.API.CONSUMER.CREATE.PLIMSOLL_{{ upper . }}"
          "$JS.API.CONSUMER.CREATE.PLIMSOLL_{{ upper . }}.>"
          "$JS.API.CONSUMER.MSG.NEXT.PLIMSOLL_{{ upper . }}.*"
          {{- end }}
          {{- end }}
          {{- /* A pod that is still to be replaced makes streams with one replica. A collector, which runs on every node, may change none. */}}
          {{- if and (include "plimsoll.natsIsCluster" $) (has $user (list "aggregator" "scheduler")) }}
          {{- range $rights.reads }}
          "$JS.API.STREAM.UPDATE.PLIMSOLL_{{ upper . }}"
          {{- end }}
          {{- if eq $user "aggregator" }}
          "$JS.API.STREAM.UPDATE.KV_plimsoll-shards"
          {{- end }}
          {{- end }}
          {{- if eq $user "aggregator" }}
          "$JS.API.STREAM.PURGE.PLIMSOLL_LOAD"
          "$JS.API.STREAM.PURGE.PLIMSOLL_CHECKPOINTS"
          "$JS.API.STREAM.PURGE.PLIMSOLL_PROFILES"
          "$JS.API.STREAM.PURGE.PLIMSOLL_HISTORIES"
          "$JS.API.STREAM.INFO.KV_plimsoll-shards"
          "$JS.API.STREAM.CREATE.KV_plimsoll-shards"
          "$JS.API.STREAM.MSG.GET.KV_plimsoll-shards"
          "$KV.plimsoll-shards.*"
          {{- end }}
        ]
      }
    }
    {{- end }}
    {{- range .Values.nats.extraUsers }}
    {{ . }}
    {{- end }}
  ]
}
{{- end }}
