package pipeline

import "github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"

// DecodeReruns reads the rerun key of a pipeline or a policy. A value that is neither a count nor true is read
// as 0. If it were ignored, a policy that allows reruns would decide instead.
func DecodeReruns(n yamldoc.Node) *int {
	const cure = `write how many times the stage may run again after the loss of its pod, as in "rerun: 2"`
	count, isCount := tryCount(n)
	switch {
	case isBlank(n):
		return nil
	case isCount:
		return &count
	case isYes(n):
		n.Notef("has no effect; %s", cure)
		return nil
	case !isNo(n):
		n.Notef("is read as 0; %s", cure)
	}
	return new(0)
}

// decodeStepRerun reads anything but a clear true as false, because a wrong true could run a deployment twice.
func decodeStepRerun(n node) *bool {
	if !isYes(n) && !isNo(n) {
		n.Notef(`is read as false, so the stage never runs again once this step has begun; write "rerun: false" or "rerun: true". The number of reruns belongs to the pipeline`)
	}
	return new(isYes(n))
}
