package overview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

// Listing is the Source of a command, which reads once what a daemon watches.
type Listing struct {
	settings *config.Config
	client   *kube.Client
	history  *store.Store

	traces              map[stageKey]lease.Traces
	liveGaps, endedGaps []report.Problem
}

type stageKey struct {
	server string
	id     int64
}

// Read needs only list on pods, leases and configmaps, and does without any that is refused.
func Read(ctx context.Context, settings *config.Config, client *kube.Client, histories *store.Store) (*Listing, error) {
	l := &Listing{settings: settings, client: client, history: histories, traces: map[stageKey]lease.Traces{}}
	err := l.readLeases(ctx)
	for _, namespace := range settings.BuildNamespaces() {
		if err == nil {
			err = l.readPods(ctx, namespace)
		}
	}
	if err != nil {
		return nil, failure.Unreachable(client.Config.Host, err)
	}
	return l, l.readHistory(ctx)
}

var ownObjects = metav1.ListOptions{LabelSelector: kube.OwnObjects}

func (l *Listing) readLeases(ctx context.Context) error {
	const loss = "Stages that have no pod yet are missing."
	namespace := l.settings.StateNamespace()
	if namespace == "" {
		l.liveGaps = append(l.liveGaps, report.Problem{Cause: loss, Cure: "DRONE_STATE_NAMESPACE is not set."})
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	list, err := l.client.Leases.Leases(namespace).List(ctx, ownObjects)
	if apierrors.IsForbidden(err) {
		l.liveGaps = append(l.liveGaps, refusal(loss, "leases", namespace))
		return nil
	} else if err != nil {
		return err
	}
	for i := range list.Items {
		l.add(&list.Items[i].ObjectMeta, lease.Object, "")
	}
	return nil
}

func (l *Listing) readPods(ctx context.Context, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	list, err := l.client.Core.Pods(namespace).List(ctx, ownObjects)
	if apierrors.IsForbidden(err) {
		l.liveGaps = append(l.liveGaps, refusal("Stages that have no Lease are missing.", "pods", namespace))
		return nil
	} else if err != nil {
		return err
	}
	for i := range list.Items {
		l.add(&list.Items[i].ObjectMeta, lease.Pod, list.Items[i].Spec.NodeName)
	}
	return nil
}

// add checks a record's signature only where the settings have the key, which a person at a terminal seldom has.
func (l *Listing) add(object *metav1.ObjectMeta, kind lease.Store, node string) {
	read := record.ReadUnchecked
	if l.settings.RequireServer() == nil {
		read = record.NewKeeper(l.settings.RPC.Host, l.settings.RPC.Secret).Read
	}
	header, state, ok := read(object)
	if ok && !header.Ended {
		key := stageKey{header.Server, header.Stage}
		l.traces[key] = append(l.traces[key], lease.Trace{Store: kind, Namespace: object.Namespace, Name: object.Name, Lease: header, State: state, Node: node})
	}
}

func (l *Listing) readHistory(ctx context.Context) error {
	const loss = "Recent stages are missing."
	switch err := l.history.Load(ctx); {
	case errors.Is(err, store.ErrNoNamespace):
		l.endedGaps = []report.Problem{{Cause: loss, Cure: "DRONE_STATE_NAMESPACE is not set."}}
	case apierrors.IsForbidden(err):
		l.endedGaps = []report.Problem{refusal(loss, "configmaps", l.settings.StateNamespace())}
	case err != nil:
		return err
	}
	return nil
}

func refusal(loss, resource, namespace string) report.Problem {
	where := fmt.Sprintf("the namespace %q", namespace)
	if namespace == metav1.NamespaceAll {
		where = "all namespaces"
	}
	return report.Problem{Cause: loss, Cure: fmt.Sprintf("That takes the permission to list %s in %s.", resource, where)}
}

// Live makes no request.
func (l *Listing) Live(_ context.Context, now time.Time) Live {
	live := Live{Gaps: l.liveGaps}
	for _, traces := range l.traces {
		live.Stages = append(live.Stages, summaryOf(traces, l.settings.Engine.Lease.Value(), now, true))
	}
	return live
}

// Ended reads again the pipelines that it has had no room for.
func (l *Listing) Ended(ctx context.Context, count int, wanted Filter) ([]summary.Stage, []report.Problem) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	stages, err := readHistory(ctx, l.history, count, wanted)
	if err != nil {
		return stages, append(slices.Clip(l.endedGaps), report.Problem{Cause: "Some recent stages are missing.", Cure: fmt.Sprintf("The error is: %v.", err)})
	}
	return stages, l.endedGaps
}
