package record

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

var keeper = NewKeeper("Drone.example.com", "the-rpc-secret")

func exampleLease() Lease {
	lease := format1Lease()
	lease.Format, lease.Object, lease.Queue, lease.Arrived = 2, "drone-stage-42-x1", "team", 1_700_000_000_456
	return lease
}

func format1Lease() Lease {
	return Lease{Format: 1, Server: "drone.example.com", Stage: 42, Holder: "runner a&b/x1", Until: time.UnixMilli(1_800_000_000_123)}
}

func exampleSteps() []plan.Step {
	return []plan.Step{
		{Number: 1, Name: "db", Container: "db", Image: "postgres:17", When: plan.Always, OnFail: plan.FailIgnore, Detached: true, ReadyWithin: 90 * time.Second},
		{
			Number: 2, Name: "Unit ✓", Container: "unit", Image: "golang:1", DependsOn: []string{"db"}, After: []int{1}, When: plan.OnSuccess,
			OnFail: plan.FailFast, Start: plan.Start{Late: true, Gated: true, Prefetch: true}, Token: "0123456789abcdef",
		},
	}
}

// plannedSteps has what a format keeps of a plan's steps.
func plannedSteps(format int) []plan.Step {
	steps := exampleSteps()
	if format >= 3 {
		steps[1].Once, steps[1].Timeout, steps[1].TimeoutIsDefault, steps[1].Retries = true, time.Minute, true, 2
	}
	if format >= 5 {
		steps[1].Hazard = plan.HasSecret
	}
	steps[1].StaysOpen, steps[1].Clone = format >= 6, format >= 6
	return steps
}

func exampleState() State {
	state := format1State()
	state.Pod, state.Masks = &PodName{Namespace: "builds", Name: "drone-a"}, keeper.Masks(42, []string{"hunter2"})
	state.Arrived, state.Queue, state.Crashes = 1_700_000_000_456, "team", 3
	state.Fallbacks = Fallbacks{{Kind: Peak}, {Kind: NewPod}, {Kind: NewPod}}
	return state
}

func format1State() State {
	steps := exampleSteps()
	failed := Result{Status: "failure", ExitCode: 137, Error: "out of memory", Reason: "out_of_memory", Ignored: true, Started: 11, Stopped: 12}
	return State{
		Stage: drone.Stage{ID: 42, BuildID: 7, Number: 2, Name: "test", Status: "running", Started: 10, Version: 3, OnSuccess: true, DependsOn: []string{"build"}},
		Steps: []Step{
			StepOf(steps[0], failed, Receipt{ID: 100, Version: 3, Closed: true}),
			StepOf(steps[1], Result{Status: "running", Started: 12}, Receipt{ID: 101, Version: 2}),
		},
		Secrets: []string{"drone-a-env"}, Timeout: 3600, BuildStatus: "failure", Fallbacks: Fallbacks{{Kind: Peak}},
		Stop: &Result{Status: "killed", ExitCode: 137, Error: "timed out", Reason: "timeout"},
	}
}

func examplePod() *metav1.ObjectMeta {
	pod := &metav1.ObjectMeta{Namespace: "builds", Name: "drone-a"}
	keeper.Write(pod, exampleLease(), exampleState().Pack())
	return pod
}

func expectRecord(t *testing.T, pod *metav1.ObjectMeta, wantLease Lease, wantState State) {
	t.Helper()
	lease, packed, ok := keeper.Read(pod)
	if !ok || lease != wantLease {
		t.Fatalf("read %+v, %v", lease, ok)
	}
	state, err := packed.Unpack()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(wantState, state) + cmp.Diff(plannedSteps(lease.Format), state.Planned()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func format3Lease() Lease {
	lease := exampleLease()
	lease.Format = 3
	return lease
}

func format3State() State {
	state, learned := exampleState(), sizing.Learned{Request: quantity.Amounts{CPU: 700, Memory: 1 << 29}, Builds: 12, CPUAtLeast: true, MemoryAtLeast: true}
	state.Fallbacks = Fallbacks{{Kind: Unlearned}, {Kind: Peak}, {Kind: NewPod}, {Kind: NewPod}}
	state.Sizes = &Sizes{
		Learn: sizing.Apply, Steps: map[string]sizing.Learned{"db": learned},
		Workspace: sizing.Learned{Request: quantity.Amounts{Storage: 1 << 30}, Builds: 3}, Total: quantity.Amounts{CPU: 701, Memory: 1 << 30, Storage: 1 << 30},
	}
	state.Steps[0].Used = &Use{Elapsed: 1500, CPUTime: 300, CPU: 250, CPUAtLeast: true, Memory: 1 << 28, MemoryAtLeast: true, Workspace: -1, Kills: 1}
	step := &state.Steps[1]
	step.Once, step.Timeout, step.TimeoutIsDefault, step.Retries, step.Retried = true, 60, true, 2, 1
	over := func(n float64) quantity.OverTime { return quantity.OverTime{CoreSeconds: n, ByteSeconds: n * 1e9} }
	state.Rerun = Rerun{
		Max: 3, Cautious: true, ForbiddenBy: "Unit ✓", Due: &Loss{Reason: "drained", Cause: "the node was drained.", Steps: 2},
		Earlier: []Loss{{Reason: "evicted", Cause: "the pod was evicted.", Steps: 2, Cost: &Cost{
			Total: quantity.Amounts{CPU: 100, Memory: 1 << 28}, Reserved: over(5), Used: over(1), IfApplied: over(2), IfUnwritten: over(3), IfPeak: over(4),
			Lacked: quantity.Memory, DiskTooSmall: 1 << 29, Evicted: []Evicted{{Name: "clone", Image: "drone/git", Clone: true, Memory: 1 << 30}},
		}}},
	}
	return state
}

func format4Lease() Lease {
	lease := exampleLease()
	lease.Format = 4
	return lease
}

func format4State() State {
	state := format3State()
	state.ExactVersion = true
	return state
}

func format5Lease() Lease {
	lease := exampleLease()
	lease.Format = 5
	return lease
}

func format5State() State {
	state := format4State()
	state.Steps[0].Used.Files, state.Steps[0].Used.Left, state.Steps[0].Used.Counting = 1<<24, 1<<25, true
	state.ColdCache, state.Sizes.IfCold = true, &Sizes{
		Learn: sizing.Apply, Ceiling: quantity.Amounts{Memory: 1 << 30}, Total: quantity.Amounts{Memory: 1 << 30},
		Steps: map[string]sizing.Learned{"db": {Request: quantity.Amounts{Memory: 1 << 31}, Builds: 2, Source: sizing.FormerName, Measured: 1 << 29}},
	}
	state.Steps[1].Hazard, state.Rerun.MayLag, state.Rerun.Earlier[0].Cost.Evicted[0].Killed = "secret", true, true
	state.Fallbacks = Fallbacks{{Kind: NewPod}, {Kind: NoCache, Cause: "the cache is cold, as its claim got no volume."}, {Kind: Unlearned}, {Kind: Peak},
		{Kind: Ceiling, Ceiling: quantity.Amounts{Memory: 2 << 30}}, {Kind: Trial, Ceiling: quantity.Amounts{CPU: 500, Memory: 1 << 30}, Waited: true}}
	return state
}

func format6Lease() Lease {
	lease := exampleLease()
	lease.Format = 6
	return lease
}

func format6State() State {
	const at = 1_700_000_000_000
	state := format5State()
	state.Cache = Cache{Note: "the cache is warm.", Copy: true, Stopped: 1 << 63}
	state.Steps[1].StaysOpen, state.Steps[1].Open = true, &Open{Since: 13, Result: Result{Status: "failure", ExitCode: 7, Reason: "step_failed"}}
	state.Steps[1].Clone = true
	state.Build = Build{Repo: "octocat/hello", Number: 7, Event: "push", Ref: "refs/heads/main", Author: "octocat", Link: "https://drone.example.com/octocat/hello"}
	state.Steps[1].Reserved, state.Steps[1].Limit = quantity.Amounts{CPU: 700, Memory: 1 << 29}, quantity.Amounts{Memory: 1 << 30}
	state.Steps[0].Used.Throttled, state.Steps[0].Used.Waited, state.Steps[0].Used.Layers = 200, 300, 1<<26
	state.Steps[0].Times = timeline.StepLog{Turn: at + 9000, Began: at + 9100, Ready: at + 9900, Ended: at + 12_000, NoSlot: true, Pull: "waiting for image postgres:17"}
	state.Times = timeline.Log{Takeovers: []timeline.Moment{at + 10_000}, Ended: at + 13_000, Phases: []timeline.Phase{
		{Kind: timeline.Queue, From: at}, {Kind: timeline.Node, From: at + 456, Detail: "no node has room."}, {Kind: timeline.Work, From: at + 9000},
	}}
	return state
}

func TestARecordReadsBackWhole(t *testing.T) {
	pod := examplePod()
	keeper.Write(pod, format6Lease(), format6State().Pack())
	expectRecord(t, pod, format6Lease(), format6State())
}

// Each file is what a runner wrote in its format. None may ever be made anew.
func TestEveryFormatStillOpensWhole(t *testing.T) {
	leases := []Lease{format1Lease(), exampleLease(), format3Lease(), format4Lease(), format5Lease(), format6Lease()}
	states := []State{format1State(), exampleState(), format3State(), format4State(), format5State(), format6State()}
	sealed := Inputs{Details: new(exampleDetails()), Secrets: new(exampleSecrets())}
	inputs := []Inputs{{}, {}, {}, sealed, sealed, sealed}
	for i := range Format {
		pod := readFixture(t, i+1)
		expectRecord(t, pod, leases[i], states[i])
		if diff := cmp.Diff(inputs[i], keeper.Open(42, pod)); diff != "" {
			t.Errorf("the inputs of format %d (-want +got):\n%s", i+1, diff)
		}
	}
}

func readFixture(t *testing.T, format int) *metav1.ObjectMeta {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("testdata/format-%d.json", format))
	if err != nil {
		t.Fatal(err)
	}
	var pod metav1.ObjectMeta
	if err := json.Unmarshal(text, &pod); err != nil {
		t.Fatal(err)
	}
	return &pod
}

func TestMasksCoverOnlySecretsThatTheyHave(t *testing.T) {
	of := func(secrets ...string) *Masks { return keeper.Masks(42, secrets) }
	for name, c := range map[string]struct {
		mine, pods *Masks
		covers     bool
	}{
		"the same":        {of("a", "b"), of("b", "a"), true},
		"more":            {of("a", "b"), of("a"), true},
		"no secrets":      {of(), of(), true},
		"a rotated one":   {of("a", "c"), of("a", "b"), false},
		"old and new":     {of("b"), of("a").With(of("b")), false},
		"another stage's": {of("a"), keeper.Masks(43, []string{"a"}), false},
		"without the key": {NewKeeper("drone.example.com", "guess").Masks(42, []string{"a"}), of("a"), false},
	} {
		if got := len(c.pods.Without(c.mine)) == 0; got != c.covers {
			t.Errorf("%s: covered is %v", name, got)
		}
	}
	if (*Masks)(nil).With(of("a")) != nil {
		t.Error("unknown secrets become known with another")
	}
	if state, _ := (State{Masks: of()}).Pack().Unpack(); state.Masks == nil {
		t.Error("no secrets read back as unknown secrets")
	}
}

func TestEveryFieldOfAPlannedStepIsRecorded(t *testing.T) {
	limited := plannedSteps(Format)[1]
	state, err := State{Steps: []Step{{}, StepOf(limited, Result{}, Receipt{})}}.Pack().Unpack()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(limited, state.Planned()[1]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	first, second := reflect.ValueOf(exampleSteps()[0]), reflect.ValueOf(limited)
	for field := range first.Type().Fields() {
		isCompiledAgain := field.Name == "Warnings" || field.Name == "Repeatable"
		if !isCompiledAgain && first.FieldByIndex(field.Index).IsZero() && second.FieldByIndex(field.Index).IsZero() {
			t.Errorf("no example sets plan.Step.%s, so nothing shows that a successor gets it", field.Name)
		}
	}
}

func TestARecordThatWasChangedOrMovedIsNotTrusted(t *testing.T) {
	for name, change := range map[string]func(*metav1.ObjectMeta){
		"lease":     func(pod *metav1.ObjectMeta) { pod.Annotations[plan.AnnotationLease] += "&ended=true" },
		"state":     func(pod *metav1.ObjectMeta) { pod.Annotations[plan.AnnotationState] = string(State{}.Pack()) },
		"signature": func(pod *metav1.ObjectMeta) { delete(pod.Annotations, plan.AnnotationSignature) },
		"name":      func(pod *metav1.ObjectMeta) { pod.Name = "drone-b" },
		"namespace": func(pod *metav1.ObjectMeta) { pod.Namespace = "other" },
		"boundary":  func(pod *metav1.ObjectMeta) { pod.Namespace, pod.Name = "buildsd", "rone-a" },
		"no record": func(pod *metav1.ObjectMeta) { pod.Annotations = nil },
	} {
		pod := examplePod()
		change(pod)
		if _, _, ok := keeper.Read(pod); ok {
			t.Errorf("%s: the record is trusted", name)
		}
	}
}

func TestAnotherServersRecordIsNotRead(t *testing.T) {
	for _, other := range []Keeper{NewKeeper("staging.example.com", "the-rpc-secret"), NewKeeper("drone.example.com", "another"), {}} {
		if _, _, ok := other.Read(examplePod()); ok {
			t.Errorf("%q reads the record", other.server)
		}
	}
}

func TestAnUnsignedRecordCanNameNoStageAndNoSecret(t *testing.T) {
	pod := &metav1.ObjectMeta{Name: "drone-a"}
	Keeper{}.Write(pod, exampleLease(), exampleState().Pack())

	lease, packed, ok := keeper.Read(pod)

	if want := (Lease{Holder: exampleLease().Holder, Until: exampleLease().Until, Ended: true}); !ok || lease != want || packed != "" {
		t.Errorf("read %+v and %q, %v", lease, packed, ok)
	}
}

func TestADamagedStateIsAnError(t *testing.T) {
	dangling := State{Steps: []Step{{After: []int{2}}}}
	for _, packed := range []Packed{"", "not base64", exampleState().Pack()[:60], dangling.Pack()} {
		if _, err := packed.Unpack(); err == nil {
			t.Errorf("%q unpacks", packed)
		}
	}
}

func TestTheStateOf500StepsIsFarBelowTheLimitOfAnnotations(t *testing.T) {
	var state State
	for n := range 500 {
		step := exampleState().Steps[1]
		step.Name, step.Container, step.Token = fmt.Sprint("test shard ", n), fmt.Sprint("test-shard-", n), fmt.Sprintf("%x", uint64(n+1)*0x9e3779b97f4a7c15)
		step.After, step.Receipt.ID = []int{max(n, 1)}, int64(1_000_000+n)
		state.Steps = append(state.Steps, step)
	}
	if size := len(state.Pack()); size > 30_000 {
		t.Errorf("it takes %d bytes", size)
	}
}

func TestAUseCountsAllTriesAndTheNeedOfTheLast(t *testing.T) {
	sample := usage.Unmeasured()
	sample.Elapsed, sample.CPU, sample.Earlier = 10*time.Second, 20*time.Second, usage.Spent{Elapsed: 10 * time.Minute, CPU: time.Second}
	if use := UseOf(&sample); use.Elapsed != 610_000 || use.CPUTime != 21_000 || use.CPU != 2000 {
		t.Errorf("the use is %+v", use)
	}
}

func TestTheCloneStepOfAnEarlierFormatIsTheOneWithNoScript(t *testing.T) {
	if added, own := (Step{Name: "clone"}), (Step{Name: "clone", Token: "a"}); !added.Planned(1).Clone || own.Planned(1).Clone {
		t.Errorf("the runner's is %+v, and a pipeline's own %+v", added.Planned(1), own.Planned(1))
	}
}
