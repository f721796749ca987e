{{- $sidecar := eq .Values.layout "sidecar" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "kvseal.name" . }}
  labels: {{- include "kvseal.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "kvseal.name" . }}-nodes
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate}
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "kvseal.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "kvseal.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/settings: {{ include "kvseal.settings" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- with .Values.serviceAccount }}
      serviceAccountName: {{ . | quote }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      # A service called vllm would set VLLM_PORT, which the engine takes for its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each mount would open the private state to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "kvseal.selector" . | nindent 14 }}
      {{- if $sidecar }}
      initContainers:
        - {{ include "kvseal.engine" . | indent 10 | trim }}
      {{- end }}
      containers:
        - name: kvseal
          image: {{ printf "%s:%s" (required "set image.repository" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          ports:
            - {name: api, containerPort: 8080}
            {{- if .Values.admin.enabled }}
            - {name: admin, containerPort: 8081}
            {{- end }}
          startupProbe:
            {{- include "kvseal.probe" (dict "path" "/live" "settings" .Values.settings) | trim | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            {{- include "kvseal.probe" (dict "path" "/live" "settings" .Values.settings) | trim | nindent 12 }}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            {{- include "kvseal.probe" (dict "path" "/health" "settings" .Values.settings) | trim | nindent 12 }}
            periodSeconds: 2
            timeoutSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: settings, mountPath: /etc/kvseal, readOnly: true}
            - {name: state, mountPath: /var/lib/kvseal}
            {{- if $sidecar }}
            - {name: offload, mountPath: /run/kvseal}
            {{- end }}
      volumes:
        - name: settings
          projected:
            defaultMode: 288  # 0440
            sources:
              - configMap: {name: {{ include "kvseal.name" . }}}
              {{- include "kvseal.secrets" . | trim | nindent 14 }}
        {{- if $sidecar }}
        - {name: offload, emptyDir: {}}
        - {name: engine-home, emptyDir: {}}
        - {name: engine-memory, emptyDir: {medium: Memory, sizeLimit: {{ .Values.sidecar.sharedMemory | quote }}}}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size | quote }}}
