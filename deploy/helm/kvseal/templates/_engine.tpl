{{/* The engine of the sidecar layout. It listens on loopback only. As an init container that keeps
     running, it is stopped after kvseal, whose requests and saves need it to the end. */}}
{{- define "kvseal.engine" -}}
{{- $weights := required "set sidecar.weights" .Values.sidecar.weights -}}
name: engine
restartPolicy: Always
image: {{ required "set sidecar.image" .Values.sidecar.image | quote }}
{{- if eq .Values.model.engine "vllm" }}
command: [vllm, serve, {{ $weights | quote }}]
{{- else if eq .Values.model.engine "sglang" }}
command: [python3, -m, sglang.launch_server, --model-path, {{ $weights | quote }}]
{{- else }}
{{- fail "TensorRT-LLM has no offload; use layout: gateway" }}
{{- end }}
args:
  {{- range .Values.sidecar.args }}
  - {{ kindIs "float64" . | ternary (toJson .) . | quote }}
  {{- end }}
  - --host=127.0.0.1
  - --port=8000
  {{- if eq .Values.model.engine "vllm" }}
  - --enable-prompt-tokens-details
  - --kv-transfer-config
  - '{"kv_connector":"KvsealConnector","kv_connector_module_path":"kvseal.vllm","kv_role":"kv_both","kv_load_failure_policy":"recompute","kv_connector_extra_config":{"socket":"/run/kvseal/engine.sock"}}'
  {{- else }}
  - --enable-cache-report
  - --enable-hierarchical-cache
  - --page-size
  - "64"
  - --hicache-host-memory-mode
  - buffer_only
  - --kv-events-config
  - '{"publisher":"null"}'
  - --hicache-storage-backend
  - dynamic
  - --hicache-storage-backend-extra-config
  - '{"backend_name":"kvseal","module_path":"kvseal.sglang","class_name":"KvsealStorage","interface_v1":1,"hicache_storage_pass_prefix_keys":true,"socket":"/run/kvseal/engine.sock"}'
  {{- end }}
env:
  # The image need not know the user.
  - {name: HOME, value: /home/engine}
  - {name: USER, value: engine}
  - {name: VLLM_NO_USAGE_STATS, value: "1"}
  - {name: HF_HUB_DISABLE_TELEMETRY, value: "1"}
  {{- with .Values.sidecar.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
securityContext:
  runAsUser: {{ int .Values.sidecar.runAsUser }}
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
resources: {{ toJson .Values.sidecar.resources }}
volumeMounts:
  - {name: offload, mountPath: /run/kvseal}
  - {name: engine-home, mountPath: /home/engine}
  - {name: engine-memory, mountPath: /dev/shm}
  {{- with .Values.sidecar.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
