package main

import "fmt"

// unscored is how many runs of a task come before the first that is scored.
const unscored = 5

// misses counts runs, and those whose peak passed their request.
type misses struct{ runs, over int }

func (m *misses) add(peak, request float64) {
	m.runs++
	if peak > request {
		m.over++
	}
}

func (m misses) share() string {
	if m.runs == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f%%", 100*float64(m.over)/float64(m.runs))
}

type score struct {
	early, later misses
	// requested and used are in byte-seconds.
	requested, used float64
}

// scoreOf shows a rule only the earlier runs of the same task.
func scoreOf(tasks []task, newRule func() rule) (s score) {
	for _, task := range tasks {
		rule := newRule()
		for i, run := range task {
			switch request := rule.request(run.configured); {
			case i == 0 || request == 0:
			case i < unscored:
				s.early.add(run.peak, request)
			default:
				s.later.add(run.peak, request)
				s.requested, s.used = s.requested+request*run.seconds, s.used+run.peak*run.seconds
			}
			rule.observe(run)
		}
	}
	return s
}

func (s score) ratio() string {
	if s.used == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f", s.requested/s.used)
}

// row says so if the rule had no request for some of all the scored runs.
func (s score) row(name string, all int) []string {
	if s.later.runs < all {
		name += fmt.Sprintf(" (%d of the runs)", s.later.runs)
	}
	return []string{name, s.later.share(), s.ratio(), s.early.share()}
}
