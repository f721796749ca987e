apiVersion: v1
kind: Service
metadata:
  name: {{ include "kvseal.name" . }}
  labels: {{- include "kvseal.labels" . | nindent 4 }}
spec:
  selector: {{- include "kvseal.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 8080, targetPort: api}
---
# A name for each node. A node that is not ready is the one that an admin needs to reach.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "kvseal.name" . }}-nodes
  labels: {{- include "kvseal.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "kvseal.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 8080, targetPort: api}
    {{- if .Values.admin.enabled }}
    - {name: admin, port: 8081, targetPort: admin}
    {{- end }}
