package pipeline

// checkTrust refuses what only a trusted repository may do. The rules that
// depend on the runner's settings, those of pod controls among them, are the compiler's.
func (l *linter) checkTrust() {
	for _, s := range l.allSteps() {
		if s.Privileged {
			l.distrust(s.Place, "privileged", "run privileged")
		}
	}
	for _, v := range l.Volumes {
		for _, source := range v.sources() {
			if source != "temp" {
				l.distrust(v.Place, source, "use a "+source+" volume")
			} else if v.Temp.Memory {
				l.distrust(v.Place, "temp.medium", "use a memory volume")
			}
		}
	}
}

func (l *linter) distrust(at Place, key, action string) {
	l.refuse(at, key, "%s: an untrusted repository cannot %s; remove it, or ask a Drone administrator to mark the repository as trusted", key, action)
}
