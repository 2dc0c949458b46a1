//go:build e2e

package e2e

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// The name server is never asked: its step only shows the file.
const dockerKeys = `kind: pipeline
name: default
workspace: {base: /go, path: src/app}
services:
- {name: Web_1, image: lab/service, ready: {port: 8080}}
steps:
- name: own
  image: alpine
  user: 1234:5678
  shm_size: 100m
  dns: [192.0.2.53]
  dns_search: [example.test]
  commands:
  - echo "$(id -u):$(id -g) in $PWD" && cat source.txt && echo shared >/go/bin
  - df -k /dev/shm | awk 'END {print "shm", $2}'
  - echo $(cat /etc/resolv.conf)
- name: names
  depends_on: [own, Web_1]
  image: alpine
  extra_hosts: ["extra.test:127.0.0.1"]
  dns_search: [other.test]
  commands:
  - echo "127.0.0.1 appended" >>/etc/hosts
  - for name in Web_1 web_1 extra.test appended; do echo "$name $(wget -qO- "http://$name:8080")"; done
  - grep -q "$(hostname)" /etc/hosts
  - grep nameserver /etc/resolv.conf >/go/servers; grep search /etc/resolv.conf
- name: plain
  depends_on: [names]
  image: debian
  commands:
  - "! grep -e extra.test -e appended /etc/hosts"
  - "! grep -e 192.0.2.53 -e other.test /etc/resolv.conf"
  - grep nameserver /etc/resolv.conf | cmp - /go/servers
  - df -k /dev/shm | awk 'END {print "shm", $2}'
  - cat /go/bin
- name: arguments
  image: lab/plugin
  entrypoint: [printf, "<%s>\n", "a  b"]
  command: ["it's $HOME $(true) *", "", "two\nlines &"]
- {name: plugin, image: alpine, command: [cat, source.txt]}
- {name: no shell, image: lab/noshell, entrypoint: [/hello, a], command: [b]}
- {name: endless, image: alpine, entrypoint: [sh, -c, "trap exit TERM; echo process $$$$; sleep 600 & wait"], timeout: 1s, failure: ignore}
`

func TestADockerPipelinesKeysKeepTheirMeaningInAPod(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_RUNNER_TYPES=docker")
	build := h.Push(dockerKeys, dronetest.Trusted(), dronetest.File("source.txt", "from the commit\n"))

	h.Expect(build, "success")
	h.HasLines(build.Log("own"), "1234:5678 in /go/src/app", "from the commit", "shm 102400", "nameserver 192.0.2.53 search example.test")
	const page = " hello-from-service"
	h.HasLines(build.Log("names"), "Web_1"+page, "web_1"+page, "extra.test"+page, "appended"+page, "search other.test")
	h.HasLines(build.Log("plain"), "shm 65536", "shared")
	h.HasLines(build.Log("arguments"), "<a  b>", "<it's $HOME $(true) *>", "<>", "<two", "lines &>")
	h.HasLines(build.Log("plugin"), "from the commit")
	h.HasLines(build.Log("no shell"), "hello-without-a-shell", "a", "b")
	h.HasLines(build.Log("endless"), "process 1")
	h.Contains(build.Log("endless"), "timed out")
}
