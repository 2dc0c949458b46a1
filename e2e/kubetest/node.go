package kubetest

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const nodeName = "node"

var errNodeSilent = apierrors.NewInternalError(errors.New("dial tcp 192.0.2.1:10250: connect: connection refused"))

// DeleteNode does what Karpenter does with a node of a capacity type, such as "spot" on a notice: it
// marks the node as deleted, and leaves its pods alone. New pods get a node of the same name, after ReplaceNode.
func (c *Cluster) DeleteNode(capacityType string) {
	c.change(func() {
		c.nodeIsGoing = true
		c.store(address{"nodes", "", nodeName}, &corev1.Node{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
			ObjectMeta: metav1.ObjectMeta{Name: nodeName, Labels: map[string]string{"karpenter.sh/capacity-type": capacityType}, DeletionTimestamp: new(metav1.Now())},
		})
	})
}

// ShutDownNode stops every container as systemd does, and the kubelet a moment later. Each
// plugin exits with the given code. No pod gets a condition, and new ones wait for ReplaceNode.
func (c *Cluster) ShutDownNode(pluginExit int32, kubeletLasts time.Duration) {
	c.change(func() {
		c.nodeIsGoing = true
		for _, p := range c.processes {
			if !p.ended && p.token != "" {
				p.exit(143)
			} else if !p.ended && p.begun {
				p.exit(pluginExit)
			} else if !p.ended {
				p.exit(2)
			}
		}
	})
	time.AfterFunc(kubeletLasts, func() { c.change(func() { c.nodeIsSilent = true }) })
}

// ReplaceNode gives the cluster a node that works.
func (c *Cluster) ReplaceNode() {
	c.change(func() {
		c.nodeIsGoing, c.nodeIsSilent = false, false
		if at := (address{"nodes", "", nodeName}); c.objects[at] != nil {
			c.remove(at)
		}
	})
}

// Exit ends a held step with an exit code. After a signal, a script's launcher prints no closing line.
func (c *Cluster) Exit(step string, code int32, signalled bool) {
	c.change(func() {
		for _, p := range c.processes {
			if p.step != step || p.ended {
				continue
			}
			if !signalled {
				p.launcher("ended code=%d", code)
			}
			p.exit(code)
		}
	})
}

// LauncherError has a held step's launcher report an error.
func (c *Cluster) LauncherError(step, text string) {
	c.change(func() {
		for _, p := range c.processes {
			if p.step == step && !p.ended {
				p.launcher("error text=%s", text)
			}
		}
	})
}
