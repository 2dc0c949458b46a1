package kube

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

// PodInformers shares one informer of the runner's pods in each namespace, for as long as anyone uses it.
type PodInformers struct {
	core    coreclient.PodsGetter
	mu      sync.Mutex
	running map[string]*sharedInformer
}

type sharedInformer struct {
	informer *Informer[*corev1.Pod]
	stop     context.CancelFunc
	users    int
}

// covering names the informer for a namespace. The one for all namespaces serves the others only if it works.
func (p *PodInformers) covering(namespace string) string {
	if all := p.running[metav1.NamespaceAll]; all != nil && all.informer.HasSynced() {
		return metav1.NamespaceAll
	}
	return namespace
}

// Known gives the pods of the informer that covers the namespace, or none if nobody uses one.
func (p *PodInformers) Known(namespace string) []*corev1.Pod {
	p.mu.Lock()
	defer p.mu.Unlock()
	if shared := p.running[p.covering(namespace)]; shared != nil {
		return shared.informer.List()
	}
	return nil
}

// Use gives an informer that covers the namespace, or all if it is empty, until ctx ends.
func (p *PodInformers) Use(ctx context.Context, namespace string) *Informer[*corev1.Pod] {
	p.mu.Lock()
	defer p.mu.Unlock()
	namespace = p.covering(namespace)
	shared := p.running[namespace]
	if shared == nil {
		running, stop := context.WithCancel(context.Background())
		shared = &sharedInformer{stop: stop, informer: Inform(running, &corev1.Pod{}, p.core.Pods(namespace), metav1.ListOptions{LabelSelector: OwnObjects})}
		p.running[namespace] = shared
	}
	shared.users++
	context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		shared.users--
		if shared.users == 0 {
			shared.stop()
			delete(p.running, namespace)
		}
	})
	return shared.informer
}
