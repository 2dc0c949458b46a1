clone: {depth: 50}
environment: {GOFLAGS: -mod=readonly}
image_pull_secrets: [registry]

services:
- name: db
  image: postgres:16
  command: [-c, fsync=off]
  ready: {port: 5432, timeout: 30s}

steps:
- name: Unit Tests
  image: golang:1.26
  environment:
    TOKEN: {from_secret: token}
  resources:
    requests: {cpu: 300, memory: 250MiB, ephemeral-storage: 1GiB}
    limits: {memory: 1GiB}
  commands: [go test ./...]
- name: publish
  image: plugins/docker
  settings:
    repo: octocat/hello
    tags: [latest, "1"]
    password: {from_secret: absent}
- name: notify
  image: alpine
  failure: ignore
  commands: [echo failed]
  when: {status: failure}
