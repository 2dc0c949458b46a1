package kubetest

// FailAndStayOpen has a held step's launcher say that it has failed with these figures, and waits for a shell. Exit closes it.
func (c *Cluster) FailAndStayOpen(step string, code int32, figures string) {
	c.inStep(step, func(p *process) { p.launcher("open code=%d seconds=1800 %s", code, figures) })
}

// Print has a held step print a line.
func (c *Cluster) Print(step, line string) { c.inStep(step, func(p *process) { p.print(line) }) }
