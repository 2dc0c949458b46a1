kind: pipeline
type: kubernetes
name: demo

# No step says what it needs. dd stands in for real work: it holds so much memory until the sleep ends.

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
  - dd if=/dev/zero bs=300M count=1 2>/dev/null | sleep 3
  - seq 1000000 | gzip > numbers.gz
  depends_on: [web]

# These two run at the same time.
- name: unit
  image: alpine
  commands:
  - dd if=/dev/zero bs=180M count=1 2>/dev/null | sleep 3
  - gunzip -c numbers.gz | wc -l
  depends_on: [build]

- name: integration
  image: alpine
  commands:
  - wget -qO- http://web:8080
  depends_on: [build]

- name: publish
  image: alpine
  commands:
  - sha256sum numbers.gz && sleep 3
  depends_on: [unit, integration]
