# See docs/kubernetes.md. A secret is always a reference, {name: SECRET, key: KEY}, to one that exists.

# sidecar: each pod has an engine and its kvseal, and everything works.
# gateway: kvseal stands before your service or router; isolation only, with sampled proofs.
layout: sidecar
replicas: 3

image:
  repository: ""          # required: where you pushed deploy/docker/Dockerfile
  tag: ""                 # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

model:
  name: ""                # required: what clients send as `model`
  engine: vllm            # or sglang; a gateway also takes tensorrt-llm
  revision: ""            # change it with the weights

sidecar:
  image: ""               # required: the engine's image, with kvseal's wheel installed
  weights: ""             # required: a folder or a model's name, as the engine takes it
  args: []                # further flags
  env: []
  volumeMounts: []        # of `volumes`
  resources: {}           # such as {limits: {nvidia.com/gpu: 1}}
  runAsUser: 10001        # any other than kvseal's 10001 needs access lists on the node's disk
  sharedMemory: 2Gi

gateway:
  url: ""                 # required: the service or router
  apiKey: {}              # secret: the engines' key
  engines: {}             # required: the labels of the engines' pods
  router: {}              # the labels of the router's pods, if there is one
  namespace: ""           # of those pods; default: the release's

postgres:
  url: ""                 # required: postgres://USER@HOST/DATABASE
  password: {}            # secret
  ca: {}                  # secret: who signed the server's certificate

vault:
  url: ""                 # required
  token: {}               # secret; or set settings.root.token to Vault Agent's file
  ca: {}                  # secret

# Further secrets by file name, which `settings` can name as secrets/NAME.
secrets: {}

# Merged over the kvseal.yaml that the chart writes; a list replaces the chart's. See docs/settings.md.
settings: {}

admin:
  enabled: false          # the admin API, console and metrics on port 8081; set settings.admin.tls too
  from: []                # NetworkPolicy peers that may reach it; none by default

networkPolicy:
  enabled: true
  from: []                # peers that may reach kvseal, such as your router; all by default

# Each node's audit log and, beside an engine, its disk tier of 20GiB.
storage:
  size: 50Gi
  className: ""

resources:
  requests: {cpu: 500m, memory: 2Gi}
stopDelaySeconds: 5       # for routers to drop a pod before it stops listening
terminationGracePeriodSeconds: 90   # more than that, timeouts.drain and 10 s for saves
serviceAccount: ""        # one that exists, for Vault Agent; by default pods get no token
podAnnotations: {}
podLabels: {}
volumes: []
nodeSelector: {}
tolerations: []
affinity: {}
