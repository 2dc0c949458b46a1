package schedule

import (
	"fmt"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// This file takes a stage past its repository's cap, and through the queue for its namespace's quota.
// Both are shared with other stages, so internal/stage/admission keeps them.

// Repo is a stage's repository.
type Repo struct {
	Slug string
	// MaxStages is how many of its stages may run at once, or 0 for any number. Policy is where that is set.
	MaxStages int
	Policy    string
}

type (
	// JoinRepo counts the stage among those of its repository: as one that waits if Capped, and otherwise as one that runs.
	JoinRepo struct {
		action
		Slug   string
		Capped bool
	}
	// AwaitRepo is a job. It pauses for After, and then waits until the stage is one of at most MaxStages that run.
	AwaitRepo struct {
		action
		MaxStages int
		After     time.Duration
	}
	// CheckQueue is a job. It counts the stages that came earlier and wait for the namespace's quota.
	CheckQueue struct {
		action
		Namespace string
	}
	// TryPod is a job. It puts the pod through admission in a dry run.
	TryPod struct{ action }
	// SetQueue puts the stage in the queue for a namespace's quota, or with "" takes it out.
	SetQueue struct {
		action
		Namespace string
	}
	// AwaitTurn is a job. It waits until the stage is the first in its queue, and may try again.
	AwaitTurn struct{ action }
	// AwaitOverdue is a job. It waits for at most Within until no pod is overdue for the nodes of the stage's.
	AwaitOverdue struct {
		action
		Within time.Duration
	}
)

type (
	// RepoFull comes at most once during AwaitRepo. Before counts the stages that run or are ahead.
	RepoFull struct{ Before int }
	// Admitted answers AwaitRepo.
	Admitted struct{}
	// QueueChecked answers CheckQueue. BehindOverdue means that another stage's pod is overdue for the same nodes.
	QueueChecked struct {
		Ahead         int
		BehindOverdue bool
	}
	// PodTried answers TryPod. Refusal is nil if the pod would be admitted.
	PodTried struct{ Refusal *failure.Failure }
	// TurnCame answers AwaitTurn and AwaitOverdue.
	TurnCame struct{}
)

// admission is where a stage stands with the cap and the quota.
type admission struct {
	// repo has a MaxStages only until the stage has passed that cap.
	repo Repo
	// ahead is the answer to the last CheckQueue.
	ahead int
	// queued marks a stage that has waited for a quota in this runner.
	queued bool
	// heldBack marks one that has let an overdue pod go first.
	heldBack bool
	// stalledSince is since when it has been the first in that queue while no build held any of the quota, or 0.
	stalledSince int64
}

// joinRepo exempts a stage that has passed the cap before: one that has had a pod, or waits for a quota.
func (t *transition) joinRepo(repo Repo) {
	if t.Record.Pod != nil || t.Record.Queue != "" || t.Record.Rerun.IsRerun() {
		repo.MaxStages = 0
	}
	t.admission.repo = repo
	t.do(JoinRepo{Slug: repo.Slug, Capped: repo.MaxStages > 0})
}

// admit gives the first job on the way to a new pod.
func (s State) admit() Action {
	switch limit := s.admission.repo.MaxStages; {
	case limit == 0:
		return CheckQueue{Namespace: s.outline.Namespace}
	case s.inherited:
		return AwaitRepo{MaxStages: limit, After: s.rules.TakeoverSpread}
	default:
		return AwaitRepo{MaxStages: limit}
	}
}

func (e RepoFull) apply(t *transition) {
	if t.phase != starting {
		return
	}
	repo := t.admission.repo
	t.waitsFor = fmt.Sprintf("the policy %s limits the stages of %s that run at once to %d.", text.Quote(repo.Policy), repo.Slug, repo.MaxStages)
	t.enter(timeline.Cap, t.waitsFor)
	t.tell(fmt.Sprintf("%s This stage is waiting its turn, behind %d.", t.waitsFor, e.Before))
}

func (Admitted) apply(t *transition) {
	t.admission.repo.MaxStages, t.waitsFor = 0, ""
	t.leaveWait(timeline.Cap, timeline.API)
	t.proceed(t.admit())
}

// A stage with others ahead of it gets no pod now. Its dry run only finds a pod that would wait in vain.
func (e QueueChecked) apply(t *transition) {
	t.admission.ahead = e.Ahead
	switch {
	case e.Ahead > 0:
		t.proceed(TryPod{})
	case e.BehindOverdue && t.mayHoldBack():
		t.letOverdueGoFirst()
	default:
		t.proceed(t.provideCache())
	}
}

func (e PodTried) apply(t *transition) {
	switch {
	case e.Refusal == nil || e.Refusal.Reason != failure.Quota:
		t.notStarted(behindInQueue, failure.BehindInQueue(t.outline.Namespace, t.admission.ahead))
	case e.Refusal.QuotaFull:
		t.notStarted(behindInQueue, e.Refusal)
	default:
		t.notStarted(overQuota, e.Refusal)
	}
}

// joinQueue waits for a full quota. A pod whose Secret was refused holds a share of that quota, so it goes.
func (t *transition) joinQueue(fault *failure.Failure) {
	var counted failure.Reason
	if !t.admission.queued {
		t.tell(fault.Cause + " The stage is waiting its turn.")
		counted, t.unsaved = fault.Reason, true
	}
	t.admission.queued, t.waitsFor = true, fault.Cause
	t.enter(timeline.Quota, fault.Cause)
	t.setQueue(t.outline.Namespace)
	t.removePod(counted, 0)
}

func (t *transition) setQueue(namespace string) {
	if t.Record.Queue != namespace {
		t.Record.Queue = namespace
		t.do(SetQueue{Namespace: namespace})
	}
}

func (TurnCame) apply(t *transition) { t.proceed(Replan{}) }
