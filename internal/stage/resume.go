package stage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/server"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// This file loads a stage that another runner has begun.

// resume loads a stage whose steps have been announced.
func (l loader) resume(ctx context.Context, bare bool) *loaded {
	isAlive := l.wasHeldLately() && l.server.CheckAlive(ctx) == nil
	hasEnded := !isAlive && l.server.StopCause() != nil
	if hasEnded && !l.hasPod() {
		return obsolete()
	}
	out := &loaded{event: schedule.Loaded{Masks: l.record.Masks}, job: l.sealedJob()}
	// hasSecrets means that the job and the seal together have all that the Drone server gives.
	hasSecrets := out.job != nil && l.sealed.HasAllSecrets()
	inDoubt := !isAlive && !hasEnded
	if inDoubt || l.needsDetails(bare) {
		switch job, err := l.server.Refresh(ctx); {
		case server.IsGone(err), err == nil && l.isObsolete(job):
			return obsolete()
		case err == nil:
			out.job, hasSecrets = &job, true
			if inDoubt && l.server.StopCause() == nil {
				_ = l.server.CheckAlive(ctx) // this records the version, without which the next successor would read too
			}
		case l.found.Pod == nil:
			out.event.Stop = failure.NoDetails(err)
		}
	}
	in := l.runner.intake.WithoutFile(*cmp.Or(out.job, &intake.Job{}))
	if hasSecrets && !bare {
		in = l.compileAgain(ctx, out)
	}
	if out.job != nil {
		in = l.withFingerprinted(in, out.job.Secrets)
	}
	in = withSecrets(in, l.sealed.Secrets)
	out.masks = in.Masks()
	switch {
	case !l.hasPod():
	case l.record.Masks != nil:
		l.proveMasks(in, out)
	case !hasSecrets || l.mayHaveSecrets(in):
		out.withheld = unknownSecrets
	}
	return out
}

// idsReusedAfter is too short for a server to get another database, and to give a stage's ID to a new one.
const idsReusedAfter = time.Minute

// wasHeldLately is false of a stage whose details must be read before any report. The server checks
// only a report's ID and version, and would apply it, and the steps' logs, to whatever has those now.
func (l loader) wasHeldLately() bool {
	return l.runner.clock.Since(l.found.Latest.Lease.Until) < idsReusedAfter
}

func (l loader) hasPod() bool { return l.found.Pod != nil && !l.found.Gone }

// needsDetails is true of a stage that is to get a pod, and of a pod that lacks some of its inputs.
func (l loader) needsDetails(bare bool) bool {
	if bare {
		return false
	}
	if l.hasPod() {
		return l.sealed.Details == nil || !l.sealed.HasAllSecrets()
	}
	return !l.found.Gone && l.found.End == nil
}

// isObsolete reports whether a record that was found is of no stage that needs a report.
func (l loader) isObsolete(job intake.Job) bool {
	switch now, was := job.Stage, l.record.Stage; {
	case l.found == nil:
		return false
	case l.found.Latest.Unreadable != nil:
		return server.IsOver(now.Status)
	case now.BuildID != was.BuildID || now.Created != was.Created:
		return true // the server has a new database
	case len(l.record.Steps) == 0 && now.Machine != was.Machine:
		return true // its runner never got to accept it
	}
	return server.IsOver(job.Stage.Status) && !l.hasPod()
}

func (l loader) judgeTakeover(out *loaded, a schedule.Load) {
	out.event.Stop = cmp.Or(l.found.End, out.event.Stop)
	if l.found.Gone {
		out.event.PodGone = failure.Pod{Pod: l.found.Pod, Gone: true, Steps: l.record.Planned()}.Classify()
	}
	if a.NoOutput {
		out.withheld = "It may be what has crashed the runners that held the build."
	}
}

// compileAgain gets back what the record leaves out, if the pipeline still compiles to the same
// steps: their sizes, and the means for a new pod. In any case it gives what could be looked up.
func (l loader) compileAgain(ctx context.Context, out *loaded) (lookedUp compiler.Input) {
	lookedUp, err := l.read(ctx, *out.job)
	if err != nil {
		return l.readUnchecked(ctx, *out.job, err)
	}
	var name string
	if l.record.Pod != nil {
		name = l.record.Pod.Name
	}
	in := asRecorded(withSecrets(lookedUp, l.sealed.Secrets), l.record)
	p, err := l.runner.compile(ctx, in, name)
	if err != nil || !slices.EqualFunc(p.Steps, l.record.Steps, func(a plan.Step, b record.Step) bool { return a.Name == b.Name }) {
		return lookedUp
	}
	if l.found.Pod != nil {
		p = p.ForCache(l.record.ColdCache)
	}
	out.input, out.plan, out.event.Outline = &in, p, l.runner.outline(in, p)
	out.event.Masks = l.record.Masks.With(out.event.Outline.Masks)
	if l.found.Pod == nil {
		return lookedUp
	}
	// The pod is as its first runner made it, whatever this one would.
	p.Pod = l.found.Pod
	for i, step := range l.record.Planned() {
		step.Warnings = p.Steps[i].Warnings
		p.Steps[i] = step
	}
	if l.record.Sizes != nil && l.record.Sizes.ForCache(l.record.ColdCache).Total != p.Sizes.Total {
		p.Sizes = sizing.Result{}
		l.log.Info("this runner's settings give other sizes than the pod has, so it releases none of them, and learns nothing of its steps")
	}
	return lookedUp
}

// readUnchecked gets the secrets of a running pipeline that this runner would refuse.
func (l loader) readUnchecked(ctx context.Context, job intake.Job, refusal error) compiler.Input {
	if !l.sealed.HasAllSecrets() && !errors.Is(refusal, intake.ErrExtension) {
		if in, err := l.runner.intake.ReadUnchecked(ctx, job); err == nil {
			return in
		}
	}
	return l.runner.intake.WithoutFile(job)
}
