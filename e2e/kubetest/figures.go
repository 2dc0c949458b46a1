package kubetest

import (
	"cmp"
	"fmt"
)

// Report has a held step's launcher or probe print a line, as in "used held=1024".
func (c *Cluster) Report(step, line string) {
	c.inStep(step, func(p *process) {
		if token := cmp.Or(p.token, p.probeToken); token != "" {
			p.print("\x1edrone:" + token + " " + line)
		}
	})
}

// Pass ends a held step with a closing line that has these figures, as in "held=1024 shared=512".
func (c *Cluster) Pass(step, figures string) {
	c.inStep(step, func(p *process) {
		p.launcher("ended code=0 %s", figures)
		p.exit(0)
	})
}

// PassAndCount ends a held step whose container goes on counting the workspace, until EndCount.
func (c *Cluster) PassAndCount(step string) {
	c.inStep(step, func(p *process) { p.launcher("ended code=0 held=1024 workspace_kib= counting=1") })
}

// EndCount ends such a container, with the workspace's size in bytes.
func (c *Cluster) EndCount(step string, size int64) {
	c.inStep(step, func(p *process) {
		p.message = fmt.Sprintf("workspace_kib=%d\t.\n", size/1024)
		p.exit(0)
	})
}

func (c *Cluster) inStep(step string, act func(*process)) {
	c.change(func() {
		for _, p := range c.processes {
			if p.step == step && !p.ended {
				act(p)
			}
		}
	})
}
