{{/* A StatefulSet's name may have 52 characters. Each node is named after its pod. */}}
{{- define "kvseal.name" -}}
{{- $name := ternary .Release.Name (printf "%s-kvseal" .Release.Name) (contains "kvseal" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "kvseal.selector" -}}
app.kubernetes.io/name: kvseal
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "kvseal.labels" -}}
{{ include "kvseal.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Every secret's reference, by its file's name under /etc/kvseal/secrets. */}}
{{- define "kvseal.secrets" -}}
{{- $own := dict "postgres-password" .Values.postgres.password "postgres-ca.pem" .Values.postgres.ca
      "vault-token" .Values.vault.token "vault-ca.pem" .Values.vault.ca "engine-key" .Values.gateway.apiKey -}}
{{- range $file, $secret := merge $own .Values.secrets }}
{{- if $secret }}
- secret:
    name: {{ $secret.name | quote }}
    items: [{key: {{ $secret.key | quote }}, path: {{ printf "secrets/%s" $file | quote }}}]
{{- end }}
{{- end }}
{{- end -}}

{{- define "kvseal.probe" -}}
{{- $tls := .settings.tls | default dict -}}
{{- if $tls.client_ca -}}
{{/* The kubelet has no client certificate. */}}
tcpSocket: {port: api}
{{- else -}}
httpGet: {path: {{ .path }}, port: api, scheme: {{ ternary "HTTP" "HTTPS" (empty $tls.certificate) }}}
{{- end -}}
{{- end -}}
