package kubetest

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

// object is never changed once it is stored.
type object interface {
	runtime.Object
	metav1.Object
}

// address names an object, or with no name all of a resource.
type address struct{ resource, namespace, name string }

func addressOf(pod *corev1.Pod) address { return address{"pods", pod.Namespace, pod.Name} }

func (a address) group() schema.GroupResource { return schema.GroupResource{Resource: a.resource} }

func (a address) selects(other address, o object, selector labels.Selector) bool {
	return a.resource == other.resource && (a.namespace == "" || a.namespace == other.namespace) && (a.name == "" || a.name == other.name) &&
		selector.Matches(labels.Set(o.GetLabels()))
}

type change struct {
	Type   watch.EventType `json:"type"`
	Object object          `json:"object"`
	at     address
	// before is the object that was modified.
	before object
}

// seenBy gives the change as a watch sees it: an object whose labels change comes into its view, or leaves it.
func (c change) seenBy(at address, selector labels.Selector) (seen change, visible bool) {
	is, was := at.selects(c.at, c.Object, selector), c.before != nil && at.selects(c.at, c.before, selector)
	switch {
	case c.Type == watch.Modified && !was:
		c.Type = watch.Added
	case c.Type == watch.Modified && !is:
		version := c.Object.GetResourceVersion()
		c.Type, c.Object = watch.Deleted, c.before.DeepCopyObject().(object)
		c.Object.SetResourceVersion(version)
	}
	return c, is || was
}

func (c *Cluster) record(kind watch.EventType, at address, o object) object {
	o = o.DeepCopyObject().(object)
	o.SetResourceVersion(strconv.Itoa(len(c.history) + 1))
	c.history = append(c.history, change{kind, o, at, c.objects[at]})
	return o
}

func (c *Cluster) store(at address, o object) object {
	kind := watch.Modified
	if c.objects[at] == nil {
		kind = watch.Added
	}
	c.objects[at] = c.record(kind, at, o)
	return c.objects[at]
}

// remove collects no garbage, so that a Secret which the runner forgets is seen.
func (c *Cluster) remove(at address) {
	c.record(watch.Deleted, at, c.objects[at])
	delete(c.objects, at)
}

func (c *Cluster) list(at address, selector labels.Selector) (items []object) {
	for other, o := range c.objects {
		if at.selects(other, o, selector) {
			items = append(items, o)
		}
	}
	slices.SortFunc(items, func(a, b object) int { return strings.Compare(keyOf(a), keyOf(b)) })
	return items
}

func keyOf(o object) string { return o.GetNamespace() + "/" + o.GetName() }

type page struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []object        `json:"items"`
}

// page heeds a limit unless any version will do, as the API server then answers from its cache.
func (c *Cluster) page(at address, selector labels.Selector, query url.Values) page {
	version, after, _ := strings.Cut(cmp.Or(query.Get("continue"), strconv.Itoa(len(c.history))), " ")
	p := page{metav1.ListMeta{ResourceVersion: version}, slices.DeleteFunc(c.list(at, selector), func(o object) bool { return keyOf(o) <= after })}
	if limit, _ := strconv.Atoi(query.Get("limit")); limit > 0 && limit < len(p.Items) && query.Get("resourceVersion") != "0" {
		p.Items, p.Metadata.Continue = p.Items[:limit], version+" "+keyOf(p.Items[limit-1])
	}
	return p
}

func (c *Cluster) create(at address, o object, dryRun bool) (object, error) {
	if o.GetResourceVersion() != "" {
		return nil, apierrors.NewInternalError(errors.New("resourceVersion should not be set on objects to be created"))
	}
	all := at
	at.name = o.GetName()
	c.inject(o)
	if err := c.applyDefaultLimit(at, o); err != nil {
		return nil, err
	}
	if err := validate(at, nil, o); err != nil {
		return nil, err
	}
	if limit, limited := c.quotas[at.namespace]; limited && at.resource == "pods" {
		if used := len(c.list(all, labels.Everything())); used >= limit {
			return nil, apierrors.NewForbidden(at.group(), at.name, fmt.Errorf("exceeded quota: team, requested: pods=1, used: pods=%d, limited: pods=%d", used, limit))
		}
	}
	if c.objects[at] != nil {
		return nil, apierrors.NewAlreadyExists(at.group(), at.name)
	}
	if dryRun {
		return o, nil
	}
	o.SetUID(types.UID(fmt.Sprint("uid-", len(c.history))))
	o.SetCreationTimestamp(metav1.Now())
	return c.store(at, o), nil
}

func (c *Cluster) update(at address, o object) (object, error) {
	old := c.objects[at]
	// A ConfigMap that names no version replaces whatever is there.
	unconditional := at.resource == "configmaps" && o.GetResourceVersion() == ""
	if o.GetResourceVersion() != old.GetResourceVersion() && !unconditional || o.GetUID() != "" && o.GetUID() != old.GetUID() {
		return nil, conflict(at)
	}
	if err := validate(at, old, o); err != nil {
		return nil, err
	}
	o.SetUID(old.GetUID())
	o.SetCreationTimestamp(old.GetCreationTimestamp())
	if pod, ok := o.(*corev1.Pod); ok {
		pod.Status = old.(*corev1.Pod).Status
	}
	return c.store(at, o), nil
}

func (c *Cluster) delete(at address, options metav1.DeleteOptions) error {
	old, only := c.objects[at], options.Preconditions
	if only != nil && (only.UID != nil && *only.UID != old.GetUID() || only.ResourceVersion != nil && *only.ResourceVersion != old.GetResourceVersion()) {
		return conflict(at)
	}
	if pod, ok := old.(*corev1.Pod); ok && pod.Spec.NodeName != "" && ptr.Deref(options.GracePeriodSeconds, 1) > 0 {
		c.terminate(pod.DeepCopy())
	} else {
		c.remove(at)
	}
	return nil
}
