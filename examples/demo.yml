kind: pipeline
type: kubernetes
name: demo

clone:
  disable: true

services:
- name: web
  image: busybox
  commands:
  - mkdir /www && echo "hello from the service" > /www/index.html
  - httpd -f -p 8080 -h /www
  ready:
    port: 8080

steps:
- name: build
  image: alpine
  commands:
  - seq 1000000 > numbers.txt
  - sort -r numbers.txt | gzip > numbers.gz
  - ls -lh
  resources:
    requests:
      cpu: 500 # millicores
      memory: 128MiB
      ephemeral-storage: 64MiB
    limits:
      memory: 256MiB
  depends_on: [web]

# These two run at the same time.
- name: unit
  image: alpine
  commands:
  - gunzip -c numbers.gz | wc -l
  resources:
    requests:
      cpu: 250
      memory: 32MiB
  depends_on: [build]

- name: integration
  image: alpine
  commands:
  - wget -qO- http://web:8080
  depends_on: [build]

- name: package
  image: alpine
  commands:
  - sha256sum numbers.gz
  depends_on: [unit, integration]
