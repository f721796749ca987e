{{/* kvseal.yaml, before .Values.settings is merged over it. */}}
{{- define "kvseal.ownSettings" -}}
{{- $state := required "set postgres.url" .Values.postgres.url -}}
{{- if .Values.postgres.ca -}}
{{- $state = printf "%s%ssslrootcert=secrets/postgres-ca.pem" $state (ternary "&" "?" (contains "?" $state)) -}}
{{- end -}}
listen: 0.0.0.0:8080
{{- if .Values.admin.enabled }}
admin: {listen: "0.0.0.0:8081"}
{{- end }}
state: {{ $state | quote }}
fleet:
  # Below the volume's top, which belongs to root.
  folder: /var/lib/kvseal/state
  stop_delay: {{ int .Values.stopDelaySeconds }}s
  {{- if .Values.postgres.password }}
  password: {file: secrets/postgres-password}
  {{- end }}
root:
  type: vault
  url: {{ required "set vault.url" .Values.vault.url | quote }}
  token: {file: secrets/vault-token}
  {{- if .Values.vault.ca }}
  ca: secrets/vault-ca.pem
  {{- end }}
models:
  - name: {{ required "set model.name" .Values.model.name | quote }}
    engine: {{ .Values.model.engine }}
    revision: {{ .Values.model.revision | quote }}
    {{- if eq .Values.layout "sidecar" }}
    urls: ["http://127.0.0.1:8000"]
    offload: /run/kvseal/engine.sock
    offload_user: {{ int .Values.sidecar.runAsUser | quote }}
    {{- else }}
    urls: [{{ required "set gateway.url" .Values.gateway.url | quote }}]
    proof: sampled
    {{- if .Values.gateway.apiKey }}
    api_key: {file: secrets/engine-key}
    {{- end }}
tiers: []
    {{- end }}
{{- end -}}

{{- define "kvseal.settings" -}}
{{- if not (or .Values.vault.token (dig "root" "token" "" .Values.settings)) -}}
{{- fail "set vault.token, or settings.root.token" -}}
{{- end -}}
{{- if or .Values.settings.listen (dig "admin" "listen" "" .Values.settings) (dig "fleet" "node" "" .Values.settings) -}}
{{- fail "the chart sets listen, admin.listen and fleet.node; remove them from settings" -}}
{{- end -}}
{{- if dig "fleet" "stop_delay" "" .Values.settings -}}
{{- fail "set stopDelaySeconds in place of settings.fleet.stop_delay" -}}
{{- end -}}
{{- /* The default timeouts.drain is 25 s, and pending saves get 10 s. */ -}}
{{- if lt (int .Values.terminationGracePeriodSeconds) (add .Values.stopDelaySeconds (ternary 35 10 (empty (dig "timeouts" "drain" "" .Values.settings)))) -}}
{{- fail "terminationGracePeriodSeconds must cover stopDelaySeconds, timeouts.drain and 10 s for saves" -}}
{{- end -}}
{{- $own := include "kvseal.ownSettings" . | fromYaml -}}
{{- if dig "root" "token" "" .Values.settings }}{{ $_ := unset $own.root "token" }}{{ end -}}
{{- mergeOverwrite $own (deepCopy .Values.settings) | toYaml -}}
{{- end -}}
