//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// tailing is a build with a heavy step, one that is skipped, and a light tail that runs until it is told to end.
type tailing struct {
	*dronetest.Build
	h       *harness.Harness
	witness *harness.Witness
	endTail func()
}

// startTailing gives the steps their resources, and waits for the tail to run.
func startTailing(h *harness.Harness, head, heavy, unwanted, tail string) *tailing {
	b := &tailing{h: h, witness: h.Witness()}
	b.endTail = b.witness.Hold("tail")
	b.Build = h.Build(head + fmt.Sprintf(`
steps:
- {name: heavy, image: alpine, commands: [%q], resources: %s}
- {name: unwanted, image: alpine, commands: [%q], resources: %s, when: {status: [failure]}}
- {name: tail, image: alpine, commands: [%q], resources: %s}
`, b.witness.Command("heavy"), heavy, b.witness.Command("unwanted"), unwanted, b.witness.Command("tail"), tail))
	b.witness.Wait("tail")
	return b
}

func requesting(millicores, mebibytes int) string {
	return fmt.Sprintf("{requests: {cpu: %d, memory: %dMiB}}", millicores, mebibytes)
}

// The usual build's requests, at first and once only its tail is left.
const usualSize, tailSize = "250m 720Mi", "102m 122Mi"

func startUsualTailing(h *harness.Harness, head string) *tailing {
	return startTailing(h, head, requesting(100, 400), requesting(50, 200), requesting(100, 120))
}

func requestsOf(pod *corev1.Pod) string {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	return fmt.Sprint(requests.Cpu(), " ", requests.Memory())
}

// awaitRequests waits until the pod has the given requests, and the kubelet has taken them on.
// It does not wait for a lower memory limit to take effect, which the kubelet may put off for a minute.
func (b *tailing) awaitRequests(want string) (pod *corev1.Pod) {
	name := b.h.Pod(b.Build).Name
	b.h.Until("the pod to request "+want, func() bool {
		var err error
		pod, err = b.h.Core.Pods(b.h.Namespace).Get(context.Background(), name, metav1.GetOptions{})
		return err == nil && requestsOf(pod) == want && !slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			return !equality.Semantic.DeepEqual(status.AllocatedResources, b.h.Container(pod, status.Name).Resources.Requests)
		})
	})
	return pod
}

// expectUnharmed ends the tail, and checks the pod's requests at its start and at its end.
func (b *tailing) expectUnharmed(t *testing.T, made, left string) {
	t.Helper()
	b.endTail()
	b.h.Expect(b.Build, "success")
	b.h.ExpectSteps(b.Build, "heavy: success", "unwanted: skipped", "tail: success")
	b.witness.Expect(1, "heavy", "tail")
	b.witness.Expect(0, "unwanted")
	if sizes := b.h.Sizes(b.Build); requestsOf(sizes[0]) != made || requestsOf(sizes[len(sizes)-1]) != left {
		t.Errorf("the pod went from %s to %s, want %s to %s", requestsOf(sizes[0]), requestsOf(sizes[len(sizes)-1]), made, left)
	}
	last := b.h.Pod(b.Build)
	for _, status := range last.Status.ContainerStatuses {
		swapped := strings.Contains(last.Annotations[plan.AnnotationBound], status.Name+"=")
		if status.RestartCount > 1 || status.RestartCount == 1 && !swapped {
			t.Errorf("container %s was restarted %d times", status.Name, status.RestartCount)
		}
	}
}

func TestWhatFinishedAndSkippedStepsHeldGoesToAPodThatWaitsForTheNode(t *testing.T) {
	harness.Repeat(t, harness.InLateMode)
	t.Parallel()
	h := harness.New(t)
	placement := h.FaultNode(harness.PressureNode)
	api := h.APIProxy(harness.FullRole())
	resize := holdResizes(api)
	h.Daemon(api.Env)
	first := startUsualTailing(h, placement)
	second := h.Build(placement + "steps: [{name: test, image: alpine, commands: ['true'], resources: {requests: {memory: 600MiB}}}]")
	second.WaitLive("test", "Insufficient memory")

	resize()

	h.Expect(second, "success")
	first.expectUnharmed(t, usualSize, tailSize)
}

// A quota of Kubernetes 1.34 refuses to let memory move while it is full, though the pod's total falls.
func TestUnderPeakAPodComesDownToItsRemainingStepsAndTheOneThatRunsHoldsThat(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Quota("team", "requests.memory: 600Mi")
	h.Daemon()
	build := startTailing(h, "resources: {reserve: peak}", requesting(200, 600), requesting(50, 100), requesting(150, 300))

	build.awaitRequests("150m 300Mi")
	awaitPod(h, build.Build, "to hold its memory in the step that runs", func(pod *corev1.Pod) bool {
		return h.Container(pod, "tail").Resources.Requests[corev1.ResourceMemory].Equal(resource.MustParse("298Mi"))
	})

	build.expectUnharmed(t, "200m 600Mi", "150m 300Mi")
}

func TestAGuaranteedPodIsReleasedAndStaysGuaranteed(t *testing.T) {
	harness.Repeat(t, harness.InLateMode, harness.OnCgroupV2)
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	const exactly = "{requests: {cpu: 200, memory: 200MiB}, limits: {cpu: 200, memory: 200MiB}}"
	build := startTailing(h, "", exactly, exactly, exactly)

	pod := build.awaitRequests("211m 233Mi")

	for _, status := range pod.Status.ContainerStatuses {
		if status.Name != "heavy" && status.State.Running == nil || pod.Status.QOSClass != corev1.PodQOSGuaranteed {
			t.Errorf("in a %s pod, container %s is %+v", pod.Status.QOSClass, status.Name, status.State)
		}
	}
	build.expectUnharmed(t, "600m 600Mi", "211m 233Mi")
}

func TestAReleaseStopsAtALimitRangesMinimumAndRatio(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	applyLimitRange(h, "[{type: Container, min: {cpu: 20m, memory: 16Mi}, default: {cpu: 1, memory: 400Mi}, maxLimitRequestRatio: {memory: 4}}]")
	h.Daemon()
	build := startUsualTailing(h, "")

	build.awaitRequests("140m 320Mi")

	build.expectUnharmed(t, usualSize, "140m 320Mi")
}

func TestAReleaseFromAFullQuotaLetsTheWaitingStageStart(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Quota("team", "requests.cpu: 250m, requests.memory: 720Mi")
	api := h.APIProxy(harness.FullRole())
	resize := holdResizes(api)
	h.Daemon(api.Env)
	first := startUsualTailing(h, "")
	second := queueUp(h, 140, "true")

	resize()

	h.Expect(second, "success")
	h.Until("the quota to count only the tail", func() bool {
		return h.Kubectl("get", "quota/team", `--output=jsonpath={.status.used.requests\.cpu} {.status.used.requests\.memory}`) == tailSize
	})
	first.expectUnharmed(t, usualSize, tailSize)
}

func TestASuccessorReleasesWhatARunnerThatDiedInMidResizeDidNot(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	api, sent := h.APIProxy(harness.FullRole()), make(chan func() int, 1)
	doomed := h.Daemon(api.Env, shortLease)
	api.On("resize pods", func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body) // a cut body shows in the answer
		late := r.Clone(context.Background())
		late.Body = io.NopCloser(bytes.NewReader(body))
		doomed.Kill()
		sent <- func() int {
			answer := httptest.NewRecorder()
			next.ServeHTTP(answer, late)
			return answer.Code
		}
		panic(http.ErrAbortHandler)
	})
	build := startUsualTailing(h, "")
	doomed.Wait()

	h.Daemon()

	build.awaitRequests(tailSize)
	if code := (<-sent)(); code != http.StatusConflict {
		t.Errorf("the dead runner's resize, arriving late, is answered with %d", code)
	}
	build.expectUnharmed(t, usualSize, tailSize)
}

func TestASuccessorCarriesOnFromAResizeWhoseAnswerItsRunnerNeverGot(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	api := h.APIProxy(harness.FullRole())
	doomed, witness := h.Daemon(api.Env, shortLease), h.Witness()
	api.On("resize pods", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		if answer.Code == http.StatusOK {
			doomed.Kill()
		}
		panic(http.ErrAbortHandler)
	})
	endMiddle, endTail := witness.Hold("middle"), witness.Hold("tail")
	body := "resources: {reserve: peak, learn: show}\nsteps:\n" // under apply, the first resize may be a move
	for i, name := range []string{"heavy", "middle", "tail"} {  // "pull: always" has a step get its image at its turn, after a resize
		body += fmt.Sprintf("- {name: %s, image: alpine, pull: always, commands: [%q], resources: {requests: {memory: %dMiB}}}\n", name, witness.Command(name), 600-200*i)
	}
	build := &tailing{Build: h.Build(body), h: h}
	doomed.Wait()
	build.awaitRequests("100m 400Mi")

	h.Daemon()
	endMiddle()

	build.awaitRequests("100m 200Mi")
	endTail()
	h.Expect(build.Build, "success")
	witness.Expect(1, "heavy", "middle", "tail")
}

// holdResizes keeps the runner's resizes from the API server until the result is called.
func holdResizes(api *harness.APIProxy) (letPass func()) {
	pass := make(chan struct{})
	api.On("resize pods", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-pass:
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
	return sync.OnceFunc(func() { close(pass) })
}

// expectNoRelease runs two builds, each for longer than a resize waits.
func expectNoRelease(t *testing.T, h *harness.Harness, daemon *harness.Daemon, api *harness.APIProxy, words string) {
	t.Helper()
	first := startUsualTailing(h, "")
	h.Until("the runner's log to say "+words, func() bool { return strings.Contains(daemon.Output(), words) })
	second := startUsualTailing(h, "")
	second.outlastResize()
	first.expectUnharmed(t, usualSize, usualSize)
	second.expectUnharmed(t, usualSize, usualSize)
	if lines, requests := linesWith(daemon.Output(), "until its end"), api.Count("resize pods"); lines != 1 || requests != 1 {
		t.Errorf("the runner logged %d lines and asked %d times, want 1 and 1", lines, requests)
	}
}

// outlastResize gives the runner three times as long as it takes to send a resize.
func (b *tailing) outlastResize() {
	b.h.WaitPod(b.Build, "to show the heavy step's end", func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == "heavy" && s.State.Terminated != nil })
	})
	time.Sleep(3 * time.Second)
}

func TestUnderTheOldRoleAPodKeepsItsSizeAndOneLineSaysWhy(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	api := h.APIProxy(harness.OldRole())

	expectNoRelease(t, h, h.DaemonAs(harness.OldRole(), api.Env), api, "no permission to patch pods/resize, so pods neither shrink nor grow")
}

// The API server answers a subresource that it lacks as one of Kubernetes 1.31 answers pods/resize.
func TestOnAClusterWithoutResizesAPodKeepsItsSizeAndOneLineSaysWhy(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	role := harness.FullRole().With("pods/absent", "patch")
	api := h.APIProxy(role)
	if hasResize := strings.Contains(h.Kubectl("get", "--raw", "/api/v1"), `"pods/resize"`); hasResize {
		api.On("resize pods", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			r.URL.Path = strings.TrimSuffix(r.URL.Path, "resize") + "absent"
			next.ServeHTTP(w, r)
		})
	}

	expectNoRelease(t, h, h.DaemonAs(role, api.Env), api, "came with Kubernetes 1.33")
}

func TestReleaseCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	daemon := h.Daemon("DRONE_RESOURCE_RELEASE=false")
	build := startUsualTailing(h, "")

	build.outlastResize()

	build.expectUnharmed(t, usualSize, usualSize)
	h.Lacks(daemon.Output(), "until its end")
}
