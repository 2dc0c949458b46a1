package engine

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// karpenterSpot selects Karpenter's spot nodes. It answers a spot notice by deleting the node, but evicts no pod
// that has do-not-disrupt, and leaves no mark on one. Without that annotation it would also evict builds to save nodes.
const karpenterSpot = "karpenter.sh/capacity-type=spot"

// OnSpotNotice calls hear, in the background, if the pod's node is a spot node that is about to go.
func (p *Pod) OnSpotNotice(hear func(*failure.Failure)) {
	p.spawn(func(ctx context.Context) {
		client, now := p.api.client, p.watcher.view()
		for ; now.Pod.Pod == nil || now.Spec.NodeName == ""; now = p.watcher.view() {
			if now.await(ctx, nil) != nil {
				return
			}
		}
		if client.Permissions.Lacks(kube.WatchNodes, "") {
			return
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		filter := metav1.ListOptions{LabelSelector: karpenterSpot, FieldSelector: "metadata.name=" + now.Spec.NodeName}
		informer := kube.Inform(ctx, &corev1.Node{}, client.Core.Nodes(), filter)
		informer.Subscribe(ctx, func(node *corev1.Node, _ bool) {
			if node.DeletionTimestamp != nil {
				stop()
				hear(now.SpotNotice())
			}
		})
		client.Permissions.Note(kube.WatchNodes, "", informer.Synced(ctx))
		if !client.Permissions.Lacks(kube.WatchNodes, "") {
			<-ctx.Done()
		}
	})
}
