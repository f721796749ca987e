apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "kvseal.name" . }}
  labels: {{- include "kvseal.labels" . | nindent 4 }}
data:
  kvseal.yaml: |
    {{- include "kvseal.settings" . | nindent 4 }}
