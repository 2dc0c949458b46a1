package compiler

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drone/runner-go/environ"
	"github.com/drone/runner-go/labels"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/validity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// describePod sets the pod's name, namespace, labels, annotations and deadline.
func describePod(d *draft) error {
	own, policy := d.rules.Metadata(), d.policy().Metadata
	d.pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	d.pod.Name, d.pod.Namespace = d.Name, cmp.Or(d.Namespace(), d.Name)
	d.pod.Labels = labels.Combine(d.Config.Pod.Labels, withoutReserved(d, "labels", own.Labels), policy.Labels, d.runnerLabels())
	d.pod.Annotations = labels.Combine(
		onlyIf(d.Config.Engine.ProtectPods, doNotEvictAnnotations()),
		d.Config.Pod.Annotations,
		withoutReserved(d, "annotations", own.Annotations),
		policy.Annotations,
		d.runnerAnnotations(),
	)
	d.pod.Spec.ActiveDeadlineSeconds = new(seconds(d.podDeadline()))
	if d.Namespace() == "" {
		d.plan.Namespace = &corev1.Namespace{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
			ObjectMeta: metav1.ObjectMeta{Name: d.Name, Labels: d.namespaceLabels()},
		}
	}
	return errors.Join(d.problemAt("metadata.labels", validity.Labels(d.pod.Labels)), d.problemAt("metadata.annotations", validity.Annotations(d.pod.Annotations)))
}

func (d *draft) namespaceLabels() map[string]string {
	if d.rules.MayLabelNamespace() {
		return maps.Clone(d.pod.Labels)
	}
	return labels.Combine(d.Config.Pod.Labels, d.policy().Metadata.Labels, d.runnerLabels())
}

// doNotEvictAnnotations asks the autoscalers to leave a pod's node alone.
func doNotEvictAnnotations() map[string]string {
	return map[string]string{
		"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
		"karpenter.sh/do-not-disrupt":                    "true",
	}
}

// withoutReserved drops the keys that belong to the runner.
func withoutReserved(d *draft, kind string, entries map[string]string) map[string]string {
	kept := maps.Clone(entries)
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		value, protects := doNotEvictAnnotations()[key]
		if !protects && key != "io.drone" && !strings.HasPrefix(key, "io.drone.") && !isStatusVariable(key) {
			continue
		}
		delete(kept, key)
		if alreadySo := protects && d.Config.Engine.ProtectPods && value == entries[key]; !alreadySo {
			d.warnf("%s", d.Pipeline.Place.Problem("metadata."+kind, "metadata.%s: %q is ignored, as that key belongs to the runner", kind, key))
		}
	}
	return kept
}

func isStatusVariable(name string) bool { return slices.Contains(plan.StatusVariables(), name) }

func (in Input) runnerLabels() map[string]string {
	return map[string]string{
		plan.LabelManagedBy:       plan.ManagedBy,
		"io.drone":                "true",
		"io.drone.name":           in.Name,
		"io.drone.repo.namespace": labelValue(in.Repo.Namespace),
		"io.drone.repo.name":      labelValue(in.Repo.Name),
		"io.drone.build.number":   labelValue(strconv.FormatInt(in.Build.Number, 10)),
		"io.drone.build.event":    labelValue(in.Build.Event),
	}
}

func (in Input) runnerAnnotations() map[string]string {
	status := plan.Status{
		Build:    environ.Build(in.Build)[plan.EnvBuildStatus],
		Stage:    "success",
		Finished: in.Now.Unix(),
	}
	return labels.Combine(
		labels.FromRepo(in.Repo),
		labels.FromBuild(in.Build),
		labels.FromStage(in.Stage),
		labels.FromSystem(in.System),
		status.Annotations(),
		// labels.WithTimeout gives the last three too, but reads the clock.
		map[string]string{
			plan.AnnotationGate: "",
			"io.drone.ttl":      in.timeout().String(),
			"io.drone.created":  unix(in.Now),
			"io.drone.expires":  unix(in.Now.Add(in.timeout() + time.Hour)),
		},
	)
}
