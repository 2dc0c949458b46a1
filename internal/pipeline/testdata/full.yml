kind: pipeline
type: kubernetes
name: default
concurrency: {limit: 2}
node: {pool: large}
trigger:
  branch: main
  event: {exclude: [tag]}
clone:
  depth: 5
  retries: 2
  skip_verify: true
  trace: true
  resources:
    requests: {cpu: 200m}
platform: {os: linux, arch: arm64}
resources:
  requests: {cpu: 1.5, ephemeral_storage: 1GiB}
  reserve: peak
environment: {CGO_ENABLED: 0}
image_pull_secrets: [registry]
workspace: {path: /src}
metadata:
  namespace: ci
  labels: {team: a}
  annotations: {note: b}
node_name: node-1
node_selector: {disk: ssd}
service_account_name: builder
tolerations:
- {key: ci, operator: Exists, effect: NoExecute, toleration_seconds: 30}
- {key: spot, value: true, tolerationseconds: 5}
dns_config:
  nameservers: [192.0.2.1]
  searches: [example.com]
  options: [{name: ndots, value: 2}, {name: edns0}]
host_aliases:
- {ip: 192.0.2.2, hostnames: [git]}
priority_class: low
volumes:
- {name: tmp, temp: {medium: memory, size_limit: 64MiB}}
- {name: node, host: {path: /mnt}}
- {name: cache, claim: {name: cache, read_only: true}}
- {name: config, config_map: {name: config, default_mode: 0644}}
- {name: keys, secret: {name: keys, optional: true}}
services:
- name: db
  image: postgres
  entrypoint: [postgres]
  command: [-p, 5433]
  ready: {port: 5433, timeout: 30}
steps:
- name: Test / all 🚀
  image: golang
  pull: if-not-exists
  shell: sh
  working_dir: /src/app
  commands:
  - go vet
  - |
    go test \
      ./...
  depends_on: [clone, db]
  when: {status: [success, failure]}
  failure: fail-fast
  environment:
    TOKEN: {from_secret: token}
  settings: {tags: [a, b]}
  layer_cache: false
  privileged: true
  user: 1000
  group: 0
  resources:
    requests: {cpu: 500, memory: 250MiB, nvidia.com/gpu: 1}
    limits: {cpu: 2.0, ephemeral-storage: 2Gi, hugepages-2Mi: 4Mi}
  volumes:
  - {name: tmp, path: /tmp, sub_path: a}
