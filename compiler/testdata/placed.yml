clone: {disable: true}
platform: {os: linux, arch: arm64}
workspace: {path: /go/src/hello}
metadata:
  namespace: drone-
  labels: {team: core}
  annotations: {example.com/owner: core}
service_account_name: builder
node_selector: {pool: builds}
tolerations:
- {key: builds, operator: Exists, effect: NoSchedule}
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, toleration_seconds: 600}
dns_config: {searches: [example.com]}
host_aliases: [{ip: 10.0.0.1, hostnames: [cache.example.com]}]

volumes:
- {name: scratch, temp: {size_limit: 1GiB}}
- {name: ram, temp: {medium: memory}}
- {name: Socket, host: {path: /var/run/docker.sock}}
- {name: cache, claim: {name: go-cache, read_only: true}}
- {name: settings, config_map: {name: settings}}
- {name: keys, secret: {name: keys, default_mode: 256, optional: true}}

steps:
- name: build
  image: golang
  user: 1000
  group: 2000
  working_dir: cmd
  pull: always
  entrypoint: [go, build]
  command: [./...]
  volumes:
  - {name: scratch, path: /scratch}
  - {name: ram, path: /ram}
  - {name: Socket, path: /var/run/docker.sock}
  - {name: cache, path: /cache, sub_path: go}
  - {name: settings, path: /settings}
  - {name: keys, path: /keys}
  - {name: undeclared, path: /nothing}
