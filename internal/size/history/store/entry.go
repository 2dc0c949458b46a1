package store

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

const (
	labelHistory = "io.drone.history"
	// Selector selects the history's ConfigMaps.
	Selector = kube.OwnObjects + "," + labelHistory + "=true"

	// The keys of a ConfigMap's data. A later format keeps the meaning of the first four.
	keyFormat, keyRepo, keyPipeline, keyPlatform = "format", "repo", "pipeline", "platform"
	keyUpdated, keyLink                          = "updated", "link"

	// clockSkew is how far another runner's clock may be ahead.
	clockSkew = 24 * time.Hour
)

// partKeys are the keys of a ConfigMap's binary data.
var partKeys = [...]string{history.MergedNeeds: "needs", history.PullNeeds: "pull_needs", history.ForkNeeds: "fork_needs", history.Usage: "usage", history.Recent: "stages"}

// ErrTooNew is the error of an entry that a later release has written.
var ErrTooNew = errors.New("a later release of the runner has written it, so this one leaves it alone")

var (
	errNotOurs  = errors.New("it lacks the runner's labels, so the runner leaves it alone; delete or rename it")
	errMisnamed = errors.New("its name is not that of the pipeline in it")
	errNoFormat = errors.New("it names no format")
	errFuture   = errors.New("its time is missing, or in the future")
)

// Name gives the name of a pipeline's ConfigMap.
func Name(key history.Key) string {
	key = key.Stored()
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%d:%s%s", len(key.Repo), key.Repo, len(key.Pipeline), key.Pipeline, key.Platform))
	return fmt.Sprintf("drone-history-%x", sum[:16])
}

// entry is a ConfigMap, reduced to what the store needs. It is never changed once it is in the cache.
type entry struct {
	name, version string
	key           history.Key
	// fault, if not nil, says why the entry cannot be used.
	fault           error
	updated, taught time.Time
	format          int
	link            string
	// parts lacks the usage and the recent stages where the cache has no room for them. It always has their sizes and the stages' marks.
	parts                 history.Encoded
	usageSize, recentSize int
	marks                 []summary.Mark
	// images is what other pipelines may guess from. The cache sets it, and taught.
	images []history.ImageSize
}

func entryOf(object *corev1.ConfigMap, now time.Time) *entry {
	e := &entry{
		name: object.Name, version: object.ResourceVersion, updated: object.CreationTimestamp.Time,
		key: history.Key{Repo: object.Data[keyRepo], Pipeline: object.Data[keyPipeline], Platform: object.Data[keyPlatform]}.Stored(),
	}
	format, _ := strconv.Atoi(object.Data[keyFormat]) // 0 if it is no number
	updated, err := time.Parse(time.RFC3339, object.Data[keyUpdated])
	switch {
	case object.Labels[plan.LabelManagedBy] != plan.ManagedBy || object.Labels[labelHistory] != "true":
		e.fault = errNotOurs
	case format > history.Format:
		e.fault = ErrTooNew
	case format < 1:
		e.fault = errNoFormat
	case Name(e.key) != e.name:
		e.fault, e.key = errMisnamed, history.Key{}
	case err != nil || updated.After(now.Add(clockSkew)):
		e.fault = errFuture
	default:
		for part, key := range partKeys {
			e.parts[part] = object.BinaryData[key]
		}
		e.format, e.updated, e.usageSize = format, updated, len(e.parts[history.Usage])
		e.link, e.recentSize, e.marks = object.Data[keyLink], len(e.parts[history.Recent]), summary.List(e.parts[history.Recent]).Marks()
	}
	return e
}

// isForeign reports whether the entry may be neither written nor expired.
func (e *entry) isForeign() bool {
	return errors.Is(e.fault, ErrTooNew) || errors.Is(e.fault, errNotOurs)
}

func (e *entry) isWhole() bool {
	return len(e.parts[history.Usage]) == e.usageSize && len(e.parts[history.Recent]) == e.recentSize
}

func (e *entry) size(part history.Part) int {
	switch part {
	case history.Usage:
		return e.usageSize
	case history.Recent:
		return e.recentSize
	}
	return len(e.parts[part])
}

// rank gives the most trusted part of which the entry has any needs. One with none ranks as a fork's.
func (e *entry) rank() history.Part {
	switch {
	case !e.taught.IsZero():
		return history.MergedNeeds
	case e.size(history.PullNeeds) > 0:
		return history.PullNeeds
	}
	return history.ForkNeeds
}

// sizes gives what can be read of the needs, or nil, and an error if that is not all.
func (e *entry) sizes() (*history.Pipeline, error) {
	if e.fault != nil {
		return nil, e.fault
	}
	p := history.New(e.key)
	return p, p.DecodeNeeds(e.format, e.parts)
}

// read gives what can be read of a whole entry, and an error if that is not all.
func (e *entry) read(key history.Key) (*history.Pipeline, error) {
	p := history.New(key)
	if e.fault != nil {
		return p, e.fault
	}
	p.Link, p.Recent = e.link, e.parts[history.Recent]
	err := errors.Join(p.DecodeNeeds(e.format, e.parts), p.DecodeUsage(e.format, e.parts[history.Usage]))
	if p.Updated.After(e.updated) {
		return history.New(key), errFuture
	}
	return p, err
}

// Object gives the ConfigMap that stores a history.
func Object(p *history.Pipeline) *corev1.ConfigMap { return objectOf(p, history.MaxRoom()) }

func objectOf(p *history.Pipeline, room history.Room) *corev1.ConfigMap {
	parts := map[string][]byte{}
	for part, data := range p.Encode(room) {
		if len(data) > 0 {
			parts[partKeys[part]] = data
		}
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: Name(p.Key), Labels: map[string]string{plan.LabelManagedBy: plan.ManagedBy, labelHistory: "true"}},
		Data: map[string]string{
			keyFormat: strconv.Itoa(history.Format), keyRepo: p.Repo, keyPipeline: p.Pipeline, keyPlatform: p.Platform,
			keyUpdated: p.Updated.Format(time.RFC3339), keyLink: p.Link,
		},
		BinaryData: parts,
	}
}
