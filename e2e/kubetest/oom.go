package kubetest

import "slices"

// Use has a held step's launcher report so many bytes of memory, and so many kills that it has outlived.
func (c *Cluster) Use(step string, memory int64, kills int) {
	c.change(func() {
		for _, p := range c.processes {
			if p.step == step && !p.ended {
				p.launcher("used held=%[1]d using=%[1]d kills=%d", memory, kills)
			}
		}
	})
}

// OOMKill kills all that runs or waits in the containers of these names, as the kernel does under cgroup v2.
func (c *Cluster) OOMKill(containers ...string) {
	c.change(func() {
		for key, p := range c.processes {
			if slices.Contains(containers, key.container) && !p.ended {
				p.oomKilled = true
				p.exit(137)
			}
		}
	})
}
