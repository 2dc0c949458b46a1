// Package harness runs the runner's binary as its users do, against a real
// cluster and a Drone server. scripts/test sets up what it needs.
//
//	func TestAFailedCommandFailsItsStep(t *testing.T) {
//		t.Parallel()
//		h := harness.New(t)                    // a namespace and a Drone server of its own
//		h.Daemon("DRONE_ENGINE_MEASURE=false") // or DaemonAs(harness.OldRole(), ...)
//		build := h.Build(`
//	steps:
//	- name: test
//	  image: alpine
//	  commands: [echo hello, exit 3]
//	`)
//		h.Expect(build, "failure")
//		h.HasLines(build.Log("test"), "hello")
//	}
//
// What there is, by purpose:
//
//	builds   Build, Expect, ExpectSteps; from dronetest: Push, Before, After, Calls, Restart,
//	         and a build's Step, Stage, Log, WaitLive, WaitStep, Cancel
//	runners  Daemon, DaemonAs, Exec, Start, Setenv, WriteFile; a Process's Output, Signal, Kill,
//	         Wait; a Daemon's Stop, Get, Metric
//	cluster  Pod, WaitPod, Pods, WaitClean, Core, Apply, Kubectl, MayRemain, Storage
//	faults   FaultNode, Lab, FaultyRegistry, NewImage, APIProxy, Witness, and the options Alone and Patient
//	checks   Contains, Lacks, HasLines, Until; Printed and Notes split a log
//
// When a test ends, it fails if a pod or Secret is left, a stage that was accepted
// is not over, a secret shows anywhere, a runner panicked or let client-go write
// to its log, or a daemon does not stop cleanly. A test that has failed prints its
// builds, its pods and the runners' logs.
//
// A test runs once, with DRONE_ENGINE_START=auto, unless it calls Repeat.
//
// A test calls New once, and not also in its subtests. A program can use the
// harness through dronetest.Main.
package harness

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// The variables that scripts/test sets, beside KUBECONFIG.
const (
	binaryVariable     = "E2E_BINARY"
	raceBinaryVariable = "E2E_RACE_BINARY" // the same runner with the race detector; optional
	hostVariable       = "E2E_HOST"
	repetitionVariable = "E2E_REPETITION" // optional
)

// Harness is one test's world.
type Harness struct {
	*dronetest.Server
	// Namespace is the test's own, and the runners' default.
	Namespace string
	// Host is an address of this machine that pods can reach.
	Host string
	// Binary is the program that Daemon, Exec and Start run. A benchmark may change it:
	// another program need not keep its log clean, or exit with 0.
	Binary string
	// Core and Config have an administrator's rights.
	Core   typedcore.CoreV1Interface
	Config *rest.Config

	t     dronetest.T
	dir   string
	alone bool
	pods  podRecord

	mu        sync.Mutex
	env       []string
	processes []*Process
	daemons   []*Daemon
	kept      []string
	closers   []func()
	accounts  map[string]string // from a role to its kubeconfig
}

type settings struct {
	alone   bool
	patient bool
	server  dronetest.Options
}

// An Option changes New.
type Option func(*settings)

// Alone keeps all other tests off the cluster, those of other processes too. It
// is for a test that takes the API server or the registry away, measures, or
// leaves a pod that any test's daemon may remove.
// Such a test does not call t.Parallel.
func Alone() Option { return func(s *settings) { s.alone = true } }

// RenewedToken makes the Drone server renew the clone token at each read of a stage's details.
func RenewedToken() Option { return func(s *settings) { s.server.RenewedToken = true } }

// PollLength makes the Drone server end its long polls sooner than after 30 s.
func PollLength(length time.Duration) Option {
	return func(s *settings) { s.server.PollLength = length }
}

// New makes a namespace and starts a Drone server. It fails the test if there is no cluster.
func New(t dronetest.T, options ...Option) *Harness {
	t.Helper()
	skipUnlessRepeated(t)
	h := &Harness{
		Namespace: "e2e-" + randomName(),
		Host:      required(t, hostVariable),
		Binary:    cmp.Or(os.Getenv(raceBinaryVariable), required(t, binaryVariable)),
		t:         t,
		dir:       t.TempDir(),
		accounts:  map[string]string{},
	}
	s := settings{server: dronetest.Options{Host: h.Host}}
	for _, option := range options {
		option(&s)
	}
	h.alone = s.alone
	if !s.patient {
		h.takeSlot()
	}
	h.enter()
	h.connect(required(t, "KUBECONFIG"))
	h.makeNamespace()
	h.recordPods(h.Namespace, "")
	h.Server = dronetest.Start(t, s.server)
	t.Cleanup(h.finish)
	return h
}

// Pipeline puts the head of a pipeline called "default" before body. It has no
// clone step unless body has a "clone:" of its own, such as "clone: {}".
func Pipeline(body string) string {
	head := "kind: pipeline\ntype: kubernetes\nname: default\n"
	if !strings.Contains("\n"+body, "\nclone:") {
		head += "clone: {disable: true}\n"
	}
	return head + body
}

// Build pushes Pipeline(body), and does not wait.
func (h *Harness) Build(body string, options ...dronetest.PushOption) *dronetest.Build {
	h.t.Helper()
	return h.Push(Pipeline(placement()+body), options...)
}

// WriteFile writes a file that lasts as long as the test, and gives its path.
func (h *Harness) WriteFile(name, text string) string {
	h.t.Helper()
	path := filepath.Join(h.dir, name)
	h.must("write a file", os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Until waits for a condition, and fails the test if it does not come.
func (h *Harness) Until(what string, done func() bool) {
	h.t.Helper()
	dronetest.Until(h.t, what, done)
}

func (h *Harness) must(what string, err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("cannot %s: %v", what, err)
	}
}

func required(t dronetest.T, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Fatalf("%s is not set. This needs a cluster and the runner's binary: use scripts/test e2e.", variable)
	}
	return value
}

func randomName() string { return strings.ToLower(rand.Text()[:8]) }
