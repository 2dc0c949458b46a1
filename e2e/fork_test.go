//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

const takingStock = `
clone: {}
metadata: {labels: {tier: own}, annotations: {inject: own}}
steps:
- name: look
  image: alpine
  commands:
  - cat change.txt
  - echo "credentials $(tr '\0' '\n' </proc/1/environ | grep -c ^DRONE_NETRC_PASSWORD=), netrc files $(find . /root /run -name .netrc | wc -l)"
  - echo "tokens $(ls /var/run/secrets/kubernetes.io/serviceaccount 2>/dev/null | grep -c token)"
  - awk '/^Seccomp:/ {print "seccomp", $2}' /proc/self/status
`

func TestAForksPullRequestGetsLessThanTheRepositorysOwn(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	pull := func(from, pipeline string, options ...dronetest.PushOption) *dronetest.Build {
		return h.Build(pipeline, append(options, dronetest.PullRequest(from), dronetest.File("change.txt", "from "+from+"\n"))...)
	}
	expectMetadata := func(build *dronetest.Build, want string) {
		h.WaitPod(build, "to have the label and annotation "+want, func(pod *corev1.Pod) bool {
			return pod.Labels["tier"] == want && pod.Annotations["inject"] == want
		})
	}

	own := pull(dronetest.Slug, takingStock)
	h.Expect(own, "success")
	h.HasLines(own.Log("look"), "from "+dronetest.Slug, "credentials 1, netrc files 1", "tokens 1", "seccomp 0")
	expectMetadata(own, "own")

	fork := pull("visitor/app", takingStock, dronetest.Trusted())
	h.Expect(fork, "success")
	h.HasLines(fork.Log("look"), "from visitor/app", "credentials 0, netrc files 0", "tokens 0", "seccomp 2")
	h.Contains(harness.Notes(fork.Log("clone")), "a fork's pull request gets no clone credentials outside the clone step")
	expectMetadata(fork, "")

	h.Restart() // so that the server reads the pipeline again
	greedy := pull("visitor/app", "service_account_name: deployer\nvolumes: [{name: v, secret: {name: a}}]"+passingStep, dronetest.Trusted())
	h.Expect(greedy, "error")
	h.Contains(greedy.Stage().Error, "a fork's pull request cannot use a secret volume", "as protected", "DRONE_UNTRUSTED_SERVICE_ACCOUNTS")
}
