apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "kvseal.name" . }}
  labels: {{- include "kvseal.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "kvseal.selector" . | nindent 6 }}
