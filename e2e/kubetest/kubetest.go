// Package kubetest is a Kubernetes API server and a kubelet in memory, for tests
// under testing/synctest. It opens no socket: the real client reaches it as its transport.
package kubetest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Cluster has one node. The zero Cluster is not usable.
type Cluster struct {
	mu      sync.Mutex
	objects map[address]object
	// history has every change. An object's resource version is its length after that object's last.
	history []change
	// changed is closed when there is news for a watch or a followed log.
	changed      chan struct{}
	quotas       map[string]int
	processes    map[processKey]*process
	begun        []string
	listening    []string
	injectsProxy bool
	released     []string
	resizing     Resizing
	usage        Usage
	// nodeMemory is zero for a node that takes every pod.
	nodeMemory int64
	// memoryQuota is zero for none. resizedAt has each pod's last resize.
	memoryQuota int64
	resizedAt   map[types.UID]time.Time
	scheduling  Scheduling
	// defaultLimit is a LimitRange's for memory, or 0.
	defaultLimit int64
	stopTakes    time.Duration
	// A node that is going takes no pods, and one that is silent serves no logs.
	nodeIsGoing, nodeIsSilent bool
	claims                    claims
}

// New gives an empty cluster, in which every namespace exists.
func New() *Cluster {
	return &Cluster{
		objects: map[address]object{}, changed: make(chan struct{}), quotas: map[string]int{}, processes: map[processKey]*process{},
		resizedAt: map[types.UID]time.Time{}, stopTakes: time.Second,
	}
}

// change runs edit under the lock, and lets the kubelet act on the result.
func (c *Cluster) change(edit func()) {
	c.changeOf("pods", edit)
}

// changeOf spares the kubelet a look at a change that cannot concern it.
func (c *Cluster) changeOf(resource string, edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
	if resource == "pods" || resource == "secrets" {
		c.syncPods()
	}
	close(c.changed)
	c.changed = make(chan struct{})
}

// SetQuota limits the number of pods in a namespace.
func (c *Cluster) SetQuota(namespace string, pods int) {
	c.change(func() { c.quotas[namespace] = pods })
}

// Names lists the objects of the given resources as "resource/name".
func (c *Cluster) Names(resources ...string) (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for at := range c.objects {
		if slices.Contains(resources, at.resource) {
			names = append(names, at.resource+"/"+at.name)
		}
	}
	return names
}

// Pods gives copies of all pods.
func (c *Cluster) Pods() []*corev1.Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pods()
}

// EditPods changes every pod, or deletes those for which edit gives false, with what they own.
func (c *Cluster) EditPods(edit func(*corev1.Pod) (keep bool)) {
	c.change(func() {
		for _, pod := range c.pods() {
			if edit(pod) {
				c.store(addressOf(pod), pod)
				continue
			}
			c.remove(addressOf(pod))
			for at, o := range c.objects {
				if owners := o.GetOwnerReferences(); len(owners) > 0 && owners[0].UID == pod.UID {
					c.remove(at)
				}
			}
		}
	})
}

// Request is a request in the terms of a Role. Resource may be as in "pods/log" or "pods.metrics.k8s.io".
type Request struct{ Verb, Resource, Namespace string }

// A Rule gives the error with which a request is answered, or nil. An error
// that is no status is one of the network. Access reviews ask the rule too.
type Rule func(Request) error

// ErrDown is the error of an API server that cannot be reached.
var ErrDown = &net.OpError{Op: "dial", Err: errors.New("connection refused")}

// Forbidden is the answer to a request that no Role allows.
func Forbidden(r Request) error {
	return apierrors.NewForbidden(schema.GroupResource{Resource: r.Resource}, "",
		fmt.Errorf(`user "runner" cannot %s resource %q in API group "" in the namespace %q`, r.Verb, r.Resource, r.Namespace))
}

// Link is one client's way to the cluster.
type Link struct {
	// StallsAttach leaves a request to attach without an answer.
	StallsAttach atomic.Bool

	cluster *Cluster
	mu      sync.Mutex
	rule    Rule
	// cuts end the streams that are open.
	cuts []context.CancelFunc
}

// Link allows everything but attach.
func (c *Cluster) Link() *Link { return &Link{cluster: c} }

// Config gives the access for a client.
func (l *Link) Config() *rest.Config {
	return &rest.Config{Host: "http://cluster.invalid", QPS: -1, WrapTransport: func(http.RoundTripper) http.RoundTripper { return l }}
}

// SetRule replaces the link's rule, which may be nil, and cuts its open streams.
func (l *Link) SetRule(rule Rule) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, cut := range l.cuts {
		cut()
	}
	l.rule, l.cuts = rule, nil
}

func (l *Link) check(r Request) error {
	l.mu.Lock()
	rule := l.rule
	l.mu.Unlock()
	if r.Resource == "pods/attach" {
		return Forbidden(r)
	} else if rule == nil {
		return nil
	}
	return rule(r)
}
