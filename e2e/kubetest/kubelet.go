package kubetest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// The kubelet runs no command. A step prints "NAME runs" and each variable that it has
// from a Secret, and passes: at once, or on Release if its name begins with "held".

// processKey has the image, because a swap starts a new process.
type processKey struct{ pod, container, image string }

type process struct {
	id           int
	begun, ended bool
	exitCode     int32
	oomKilled    bool
	// step is empty until the process has begun. Only a script has a token.
	step, token string
	// probeToken is that of the runner's probe, which reports only when a test says so.
	probeToken string
	lines      []line
	// message is what it has written to its termination log.
	message     string
	createdWith int64
	// A process starts with its container, and begins at its step's turn.
	startedAt, begunAt, endedAt time.Time
}

type line struct {
	at   time.Time
	text string
}

func (p *process) print(text string) { p.lines = append(p.lines, line{time.Now(), text}) }

func (p *process) launcher(format string, args ...any) {
	if p.token != "" {
		p.print("\x1edrone:" + p.token + " " + fmt.Sprintf(format, args...))
	}
}

func (p *process) exit(code int32) { p.ended, p.endedAt, p.exitCode = true, time.Now(), code }

func isPlaceholder(container corev1.Container) bool {
	return strings.Contains(container.Image, "placeholder")
}

// Release lets the held steps of that name end.
func (c *Cluster) Release(step string) { c.change(func() { c.released = append(c.released, step) }) }

// Begun gives the names of the steps that have begun, in that order, and once for each time.
func (c *Cluster) Begun() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.begun)
}

// pods gives copies.
func (c *Cluster) pods() (pods []*corev1.Pod) {
	for _, o := range c.list(address{resource: "pods"}, labels.Everything()) {
		pods = append(pods, o.(*corev1.Pod).DeepCopy())
	}
	return pods
}

// syncPods takes the pods that have a node first, as a resize may make room for the others. Those come in the order of their age.
func (c *Cluster) syncPods() {
	pods := c.pods()
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(strings.Compare(b.Spec.NodeName, a.Spec.NodeName), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	for _, pod := range pods {
		before := pod.Status
		if hasNode := c.schedule(pod); hasNode && c.attach(pod) {
			for i := range pod.Spec.Containers {
				pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, c.syncContainer(pod, i))
			}
			c.allocate(pod, before)
		}
		if at := addressOf(pod); !equality.Semantic.DeepEqual(c.objects[at], pod) {
			c.store(at, pod)
		}
	}
}

func (c *Cluster) secret(pod *corev1.Pod, name string) *corev1.Secret {
	secret, _ := c.objects[address{"secrets", pod.Namespace, name}].(*corev1.Secret)
	return secret
}

func (c *Cluster) hasSecrets(pod *corev1.Pod, container corev1.Container) bool {
	return !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Secret != nil && c.secret(pod, v.Secret.SecretName) == nil || v.Projected != nil && slices.ContainsFunc(v.Projected.Sources,
			func(s corev1.VolumeProjection) bool { return s.Secret != nil && c.secret(pod, s.Secret.Name) == nil })
	}) && !slices.ContainsFunc(container.EnvFrom, func(from corev1.EnvFromSource) bool {
		return from.SecretRef != nil && c.secret(pod, from.SecretRef.Name) == nil
	})
}

func (c *Cluster) syncContainer(pod *corev1.Pod, index int) corev1.ContainerStatus {
	container := pod.Spec.Containers[index]
	status := corev1.ContainerStatus{Name: container.Name, Image: container.Image}
	key := processKey{pod.Name, container.Name, container.Image}
	if c.processes[key] == nil {
		if !c.hasSecrets(pod, container) || c.claims.hang && plan.CacheClaim(pod) != "" {
			status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
			return status
		}
		c.processes[key] = &process{id: len(c.processes) + 1, startedAt: time.Now()}
		if len(container.Command) > 0 && !isPlaceholder(container) {
			c.processes[key].token = script.Token(pod.Name, container.Name)
		}
		if probe := container.ReadinessProbe; probe != nil && probe.Exec != nil {
			c.processes[key].probeToken, _ = script.ReadProbe(probe.Exec.Command)
		}
	}
	p := c.processes[key]
	if old := c.swappedOut(key); old != nil {
		if !old.ended {
			old.print(stepOf(container) + " is stopped")
			old.ended, old.endedAt, p.id, p.startedAt = true, time.Now(), old.id+1e6, time.Now()
		}
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			Reason: "Error", ExitCode: 137, StartedAt: wholeSecond(old.startedAt), FinishedAt: wholeSecond(old.endedAt),
		}
	}
	atGate := container.Stdin && !slices.Contains(script.Opened(pod.Annotations[plan.AnnotationGate]), index+1)
	if !isPlaceholder(container) && !p.ended && (p.begun || !atGate) {
		c.advance(p, pod, container)
	}
	status.ContainerID = fmt.Sprintf("memory://%012d", p.id)
	if p.ended {
		status.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", Message: p.message, StartedAt: wholeSecond(p.startedAt), FinishedAt: wholeSecond(p.endedAt)}
		if p.exitCode != 0 {
			status.State.Terminated.Reason, status.State.Terminated.ExitCode = "Error", p.exitCode
		}
		if p.oomKilled {
			status.State.Terminated.Reason = "OOMKilled"
		}
	} else {
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: wholeSecond(p.startedAt)}
		status.Started = new(c.hasStarted(container, p))
	}
	return status
}

// swappedOut gives the step whose place another image has taken, or nil.
func (c *Cluster) swappedOut(by processKey) *process {
	for key, p := range c.processes {
		if key.pod == by.pod && key.container == by.container && key != by && p.begun {
			return p
		}
	}
	return nil
}

func wholeSecond(at time.Time) metav1.Time { return metav1.NewTime(at).Rfc3339Copy() }

func stepOf(container corev1.Container) string {
	return container.Env[slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "DRONE_STEP_NAME" })].Value
}

func (c *Cluster) advance(p *process, pod *corev1.Pod, container corev1.Container) {
	name := stepOf(container)
	if !p.begun {
		p.begun, p.begunAt, c.begun = true, time.Now(), append(c.begun, name)
		p.step = name
		p.launcher("begins")
		p.print(name + " runs")
		for _, v := range container.Env {
			if from := v.ValueFrom; from != nil && from.SecretKeyRef != nil {
				p.print(v.Name + "=" + string(c.secret(pod, from.SecretKeyRef.Name).Data[from.SecretKeyRef.Key]))
			}
		}
	}
	if !strings.HasPrefix(name, "held") || slices.Contains(c.released, name) {
		p.exit(0)
		p.launcher("ended code=0%s", c.cacheNote(pod, container))
	}
}

func (l *Link) log(ctx context.Context, at address, query url.Values) (io.ReadCloser, error) {
	c := l.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	pod, exists := c.objects[at].(*corev1.Pod)
	if !exists {
		return nil, apierrors.NewNotFound(at.group(), at.name)
	}
	if c.nodeIsSilent {
		return nil, errNodeSilent
	}
	var p *process
	for _, container := range pod.Spec.Containers {
		if container.Name == query.Get("container") {
			key := processKey{pod.Name, container.Name, container.Image}
			p = c.processes[key]
			if query.Has("previous") {
				p = c.swappedOut(key)
			}
		}
	}
	if p == nil {
		return nil, apierrors.NewBadRequest("the container is waiting to start")
	}
	since, _ := time.Parse(time.RFC3339, query.Get("sinceTime")) // with none, all lines
	sent := 0
	return l.stream(ctx, func(out io.Writer) bool {
		for ; sent < len(p.lines); sent++ {
			next := p.lines[sent]
			if query.Has("timestamps") {
				next.text = next.at.UTC().Format("2006-01-02T15:04:05.000000000Z ") + next.text
			}
			if !next.at.Before(since) {
				_, _ = fmt.Fprintln(out, next.text) // into memory
			}
		}
		return query.Has("follow") && !p.ended && c.objects[at] != nil
	}), nil
}
