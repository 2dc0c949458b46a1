package record

import "github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"

// Rerun is where a stage stands with its attempts. A runner that does not know
// it drops it from the record, and the stage then never runs again.
type Rerun struct {
	// Max is how many attempts may follow the first.
	Max int `json:"most,omitempty"`
	// Cautious marks a tag, a promotion or a rollback before format 5, whose steps have no Hazard.
	Cautious bool `json:"cautious,omitempty"`
	// ForbiddenBy names a step that must not run twice and may have begun. The Lease has it before that step's turn.
	ForbiddenBy string `json:"barred,omitempty"`
	// MayLag means that the record was taken from a pod after a crash, and that such a step may have begun without its saying so.
	MayLag bool `json:"may_lag,omitempty"`
	// Due, if not nil, is the loss of this attempt's pod, which another attempt is to follow.
	Due *Loss `json:"due,omitempty"`
	// Earlier has a loss for each attempt before this one.
	Earlier []Loss `json:"earlier,omitempty"`
}

// Loss is the end of an attempt whose pod was taken away.
type Loss struct {
	// Reason is the name of the failure. Cause has its secrets masked.
	Reason string `json:"reason"`
	Cause  string `json:"cause"`
	// Steps counts those that the Drone server shows for the attempt.
	Steps int `json:"steps"`
	// Cost is nil until the attempt's steps have ended.
	Cost *Cost `json:"cost,omitempty"`
}

// Cost is what a lost pod adds to its stage's figures, and what its node's shortage teaches.
type Cost struct {
	// Total is what the pod reserved when it was made.
	Total    quantity.Amounts  `json:"total"`
	Reserved quantity.OverTime `json:"reserved"`
	Used     quantity.OverTime `json:"used"`
	// These three are as in history.Stage.
	IfApplied   quantity.OverTime `json:"if_applied"`
	IfUnwritten quantity.OverTime `json:"if_unwritten"`
	IfPeak      quantity.OverTime `json:"if_peak"`
	// Lacked is what the node ran out of, if it did. DiskTooSmall and Evicted say at which sizes.
	Lacked       quantity.Resource `json:"lacked,omitempty"`
	DiskTooSmall int64             `json:"disk_too_small,omitempty"`
	Evicted      []Evicted         `json:"evicted,omitempty"`
}

// Evicted is a step that needs more than so much memory.
type Evicted struct {
	Name   string `json:"name"`
	Image  string `json:"image"`
	Clone  bool   `json:"clone,omitempty"`
	Memory int64  `json:"memory"`
	// Killed means that the kernel ended the attempt, and not the kubelet.
	Killed bool `json:"killed,omitempty"`
}

// Attempt counts from 1.
func (r Rerun) Attempt() int { return len(r.Earlier) + 1 }

// Attempts is how many there can be in all.
func (r Rerun) Attempts() int { return max(r.Max+1, r.Attempt()) }

// IsPossible reports whether an attempt is left, and no step is known to have ruled it out.
func (r Rerun) IsPossible() bool { return r.Attempt() < r.Attempts() && r.ForbiddenBy == "" }

// IsRerun reports whether this attempt follows another.
func (r Rerun) IsRerun() bool { return len(r.Earlier) > 0 }

// LastLoss is that of the attempt before this one, which must be a rerun.
func (r Rerun) LastLoss() Loss { return r.Earlier[len(r.Earlier)-1] }

// IsEarlierThan is false of a record from which an older runner has dropped the attempts.
func (r Rerun) IsEarlierThan(other Rerun) bool { return r.Max > 0 && r.Attempt() < other.Attempt() }

// EarlierSteps counts the steps that the Drone server shows before this attempt's.
func (r Rerun) EarlierSteps() (steps int) {
	for _, loss := range r.Earlier {
		steps += loss.Steps
	}
	return steps
}

// Costs gives those of the earlier attempts.
func (r Rerun) Costs() (costs []Cost) {
	for _, loss := range r.Earlier {
		if loss.Cost != nil {
			costs = append(costs, *loss.Cost)
		}
	}
	return costs
}
