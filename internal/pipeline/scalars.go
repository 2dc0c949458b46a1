package pipeline

// These look at a scalar without reporting a fault, for the keys that take more than one kind of value.

func tryCount(n node) (count int, ok bool) {
	quiet, report := n.Reporting()
	count = quiet.Count()
	return count, len(report.Errors) == 0
}

// isBlank is also true of a ${VARIABLE} that is empty.
func isBlank(n node) bool { return n.IsNull() || n.IsScalar() && n.Text() == "" }

func isYes(n node) bool { return isBool(n, true) }

func isNo(n node) bool { return isBool(n, false) }

func isBool(n node, want bool) bool {
	quiet, report := n.Reporting()
	return !isBlank(n) && quiet.Bool() == want && len(report.Errors) == 0
}
