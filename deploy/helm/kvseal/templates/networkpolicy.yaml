{{- if .Values.networkPolicy.enabled }}
# Only kvseal's ports are open, and so none of an engine in the same pod.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "kvseal.name" . }}
  labels: {{- include "kvseal.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "kvseal.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      from: {{ toJson .Values.networkPolicy.from }}
    {{- if and .Values.admin.enabled .Values.admin.from }}
    - ports: [{port: 8081}]
      from: {{ toJson .Values.admin.from }}
    {{- end }}
{{- if eq .Values.layout "gateway" }}
{{- if not .Values.gateway.engines }}
{{- fail "set gateway.engines to the labels of the engines' pods, so that only kvseal reaches them" }}
{{- end }}
{{- range $part, $labels := pick .Values.gateway "engines" "router" }}
{{- if $labels }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "kvseal.name" $ }}-{{ $part }}
  namespace: {{ $.Values.gateway.namespace | default $.Release.Namespace | quote }}
  labels: {{- include "kvseal.labels" $ | nindent 4 }}
spec:
  podSelector: {matchLabels: {{ toJson $labels }}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "kvseal.selector" $ | nindent 14 }}
        {{- if eq $part "engines" }}
        # An engine that spans pods talks to itself.
        - podSelector: {matchLabels: {{ toJson $labels }}}
        {{- with $.Values.gateway.router }}
        - podSelector: {matchLabels: {{ toJson . }}}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
