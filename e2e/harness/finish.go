package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drone/drone-go/drone"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// noise matches a crash, a report of the race detector, and the lines of klog, through which client-go logs.
var noise = regexp.MustCompile(`(?m)^(panic: |fatal error: |goroutine \d+ \[|WARNING: DATA RACE|[IWEF]\d{4} \d\d:\d\d:\d\d\.\d+ ).*|.*(Unhandled Error|http: panic).*`)

// finish holds the checks that end every test. The runners are stopped only
// afterwards, so that what they remove on their way out does not count.
func (h *Harness) finish() {
	defer h.explainFailure() // deferred, as a check may end the goroutine
	defer h.checkOutput()
	defer h.closeServers()
	defer h.stopRunners()
	if !h.t.Failed() {
		h.WaitClean()
		h.checkSecrecy()
		h.checkPlacement()
	}
}

// afterRunners is Cleanup for what the runners need until they have stopped.
func (h *Harness) afterRunners(closer func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closers = append(h.closers, closer)
}

func (h *Harness) closeServers() {
	for _, closer := range h.closers {
		closer()
	}
}

// WaitClean waits until no pod, Secret, Lease or per-stage namespace is left, and every
// stage that was accepted is over, with all of its steps.
func (h *Harness) WaitClean() {
	h.t.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			h.t.Errorf("left behind: %s", strings.Join(left, ", "))
		}
	}()
	dronetest.Within(h.t, time.Minute, "the runner to clean up", func() bool {
		left = append(slices.DeleteFunc(h.objects(), h.mayRemain), h.unfinished()...)
		return len(left) == 0
	})
}

func (h *Harness) objects() (found []string) {
	ctx := context.Background()
	pods, err := h.Core.Pods(h.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return []string{err.Error()}
	}
	secrets, err := h.Core.Secrets(h.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return []string{err.Error()}
	}
	leases, err := h.Leases().List(ctx, metav1.ListOptions{})
	if err != nil {
		return []string{err.Error()}
	}
	for _, lease := range leases.Items {
		found = append(found, "lease/"+lease.Name)
	}
	for _, pod := range pods.Items {
		found = append(found, "pod/"+pod.Name)
	}
	for _, secret := range secrets.Items {
		found = append(found, "secret/"+secret.Name)
	}
	for _, pod := range h.Pods() {
		if pod.Namespace == h.Namespace {
			continue
		}
		if _, err := h.Core.Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			found = append(found, "pod/"+pod.Name)
		}
		if _, err := h.Core.Namespaces().Get(ctx, pod.Namespace, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			found = append(found, "namespace/"+pod.Namespace)
		}
	}
	return found
}

func (h *Harness) mayRemain(object string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.kept, func(pattern string) bool {
		matches, _ := path.Match(pattern, object)
		return matches
	})
}

func (h *Harness) unfinished() (found []string) {
	underway := func(status string) bool { return status == drone.StatusPending || status == drone.StatusRunning }
	for _, build := range h.Builds() {
		for _, stage := range build.Show().Stages {
			if stage.Machine != "" && underway(stage.Status) {
				found = append(found, fmt.Sprintf("%s stage %q of build %d", stage.Status, stage.Name, build.Number))
			}
			for _, step := range stage.Steps {
				if underway(step.Status) {
					found = append(found, fmt.Sprintf("%s step %q of build %d", step.Status, step.Name, build.Number))
				}
			}
		}
	}
	return found
}

func (h *Harness) checkSecrecy() {
	for _, pod := range h.Pods() {
		if !h.mayRemain("pod/" + pod.Name) {
			text, _ := json.Marshal(pod)
			h.checkNoSecret("pod "+pod.Name, string(text))
		}
	}
	for _, build := range h.Builds() {
		h.checkNoSecret(fmt.Sprint("the errors or logs of build ", build.Number), build.Text())
	}
}

// checkNoSecret passes over short lines of a secret, which could be there by chance.
func (h *Harness) checkNoSecret(place, text string) {
	for _, secret := range h.Secrets() {
		for line := range strings.Lines(secret) {
			line = strings.TrimSpace(line)
			if len(line) >= 8 && strings.Contains(text, line) {
				h.t.Errorf("the secret %q shows in %s", line, place)
			}
		}
	}
}

func (h *Harness) stopRunners() {
	daemons, processes := h.runners()
	for _, d := range daemons {
		if d.Running() && d.underTest() && !h.t.Failed() {
			_ = d.cmd.Process.Signal(syscall.SIGCONT) // a test may have frozen it
			_ = d.cmd.Process.Signal(syscall.SIGTERM)
			if !d.exitsWithin(dronetest.Patience) || !d.cmd.ProcessState.Success() {
				d.Kill()
				h.t.Errorf("%s did not stop cleanly on SIGTERM: %v", d.name, d.cmd.ProcessState)
			}
		}
	}
	for _, p := range processes {
		p.Kill()
	}
}

func (h *Harness) checkOutput() {
	_, processes := h.runners()
	for _, p := range processes {
		if !p.underTest() {
			continue
		}
		h.checkNoSecret("the output of "+p.name, p.Output())
		if line := noise.FindString(p.Output()); line != "" {
			h.t.Errorf("%s crashed, has a data race, or let client-go write to its log: %s", p.name, line)
		}
	}
}

func (h *Harness) runners() ([]*Daemon, []*Process) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.daemons), slices.Clone(h.processes)
}
