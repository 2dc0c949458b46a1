package pipeline

import "github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"

// DecodeReruns reads the rerun key of a pipeline or a policy. A value that is neither a count nor true is read
// as 0. If it were ignored, a policy that allows reruns would decide instead.
func DecodeReruns(n yamldoc.Node) *int {
	const cure = `write how many times the stage may run again after the loss of its pod, as in "rerun: 2"`
	quiet, asCount := n.Reporting()
	count := quiet.Count()
	switch {
	case isBlank(n):
		return nil
	case len(asCount.Errors) == 0:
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

// isBlank is also true of a ${VARIABLE} that is empty.
func isBlank(n node) bool { return n.IsNull() || n.IsScalar() && n.Text() == "" }

func isYes(n node) bool { return isBool(n, true) }

func isNo(n node) bool { return isBool(n, false) }

// isBool reports no fault for a value that is neither true nor false.
func isBool(n node, want bool) bool {
	quiet, report := n.Reporting()
	return !isBlank(n) && quiet.Bool() == want && len(report.Errors) == 0
}
