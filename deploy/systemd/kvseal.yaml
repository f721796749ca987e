# The settings of kvseal.service. /usr/share/doc/kvseal/docs/settings.md lists them all.
# After a change: systemctl reload kvseal. Secrets for {env: NAME} go in /etc/kvseal/environment.

listen: 127.0.0.1:8080
state: /var/lib/kvseal

models:
#  - name: smol
#    engine: llama-server
#    binary: /opt/llama/bin/llama-server   # the service cannot see /home or /root
#    file: /srv/models/smol.gguf
#  - name: qwen
#    engine: vllm
#    urls: [http://127.0.0.1:8000]
#    offload: /run/kvseal/qwen.sock
#    offload_user: vllm

cache:
  reuse: user
  retention: 24h

tiers:
  - {type: memory, size: 1GiB}
  - {type: disk, size: 20GiB}
