package pipeline

import "github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"

// DecodeReruns reads the rerun key of a pipeline or a policy, where false stands for 0.
// It gives nil for a value that it cannot read, with a note, as files with this key have always run.
func DecodeReruns(n yamldoc.Node) *int {
	quiet, asCount := n.Reporting()
	count := quiet.Count()
	switch allowed := readBool(n); {
	case isBlank(n):
	case len(asCount.Errors) == 0:
		return &count
	case allowed != nil && !*allowed:
		return new(0)
	default:
		n.Notef("has no effect; write how many times the stage may run again after the loss of its pod, as in \"rerun: 2\"")
	}
	return nil
}

func decodeStepRerun(n node) *bool {
	allowed := readBool(n)
	if allowed == nil && !isBlank(n) {
		n.Notef("has no effect; write \"rerun: false\" on a step that must not run twice. The number of reruns belongs to the pipeline")
	}
	return allowed
}

// isBlank is also true of a ${VARIABLE} that is empty.
func isBlank(n node) bool { return n.IsNull() || n.IsScalar() && n.Text() == "" }

// readBool gives nil for anything but true and false, and reports nothing.
func readBool(n node) *bool {
	quiet, report := n.Reporting()
	if value := quiet.Bool(); len(report.Errors) == 0 && !isBlank(n) {
		return &value
	}
	return nil
}
