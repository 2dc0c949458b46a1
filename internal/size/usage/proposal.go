package usage

import (
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// Proposal is a step's whole resources key, so that pasting it over the old one loses nothing.
type Proposal struct {
	Requests, Limits quantity.Amounts
	step             sizing.Sized
}

// asWritten gives the step's own resources, with each request lowered to its own limit.
func asWritten(step sizing.Sized) Proposal {
	p := Proposal{Requests: step.OwnRequest, Limits: step.OwnLimit, step: step}
	for _, r := range quantity.Resources() {
		p.Requests.Set(r, within(p.Requests.Get(r), p.Limits.Get(r)))
	}
	return p
}

// request also raises a limit that the step writes, if that is lower.
func (p *Proposal) request(r quantity.Resource, amount int64) {
	p.Requests.Set(r, amount)
	if p.Limits.Get(r) > 0 {
		p.Limits.Set(r, max(p.Limits.Get(r), amount))
	}
}

// RaiseLimit proposes a higher limit for a step that has reached its own, or as much of it as is allowed. It reports whether any is.
func RaiseLimit(sizes sizing.Result, step sizing.Sized, r quantity.Resource, to int64) (Proposal, bool) {
	p := asWritten(step)
	to = within(to, step.MaxLimit.Get(r))
	p.Limits.Set(r, to)
	// The step may be evicted for the memory that it does not request.
	if r == quantity.Memory && !IsLearned(sizes, step, r) {
		p.Requests.Memory = within(min(need.RequestAfterKill(step.Limit.Memory), to), step.MaxRequest.Memory)
	}
	pasted, holds := p.applyTo(sizes)
	return p, holds && to > step.Limit.Get(r) && pasted.Steps[p.index(sizes)].Limit.Get(r) == to
}

// RaiseRequest proposes a higher request, or as much of it as is allowed. It reports whether any is.
func RaiseRequest(sizes sizing.Result, step sizing.Sized, r quantity.Resource, to int64) (Proposal, bool) {
	p := asWritten(step)
	to = within(to, step.MaxRequest.Get(r))
	p.request(r, to)
	_, holds := p.applyTo(sizes)
	return p, holds && to > step.Unscaled.Get(r)
}

// IsLearned reports whether the history gives the step its request, or will once it knows the step.
func IsLearned(sizes sizing.Result, step sizing.Sized, r quantity.Resource) bool {
	if r == quantity.Storage && sizes.WritesStorage() {
		return false
	}
	return step.OwnRequest.Get(r) == 0 && (sizes.Learns() || step.Estimated.Get(r) == sizing.FromHistory)
}

// applyTo sizes the pod with the proposal pasted in, and reports whether that draws no new
// warning. A LimitRange can tie figures together in ways that no bound of one step shows.
func (p Proposal) applyTo(sizes sizing.Result) (sizing.Result, bool) {
	i := p.index(sizes)
	pasted, err := sizes.Under(func(in *sizing.Input) { in.Steps[i].Request, in.Steps[i].Limit = p.Requests, p.Limits })
	if err != nil || !pasted.WarnsOnlyAs(sizes) {
		return sizes, false
	}
	return pasted, true
}

func (p Proposal) index(sizes sizing.Result) int {
	return slices.IndexFunc(sizes.Steps, func(s sizing.Sized) bool { return s.Name == p.step.Name })
}

// Instruction says where the YAML goes, and gives it on an indented line. It begins in lower case.
func (p Proposal) Instruction() string {
	place := text.Quote(p.step.Name)
	if p.step.Clone {
		place = "the pipeline's clone key"
	}
	if none := (quantity.Amounts{}); p.step.OwnRequest == none && p.step.OwnLimit == none && len(p.step.ExtendedNames()) == 0 {
		return "add to " + place + ":\n  " + p.yaml()
	}
	return "replace the resources of " + place + " with:\n  " + p.yaml()
}

func (p Proposal) yaml() string {
	limits := entries(p.Limits)
	for _, name := range p.step.ExtendedNames() {
		limits = append(limits, string(name)+": "+quantity.FormatExtended(string(name), p.step.Extended[name]))
	}
	return resourcesKey(entries(p.Requests), limits)
}

// YAML writes a resources key on one line, which can be pasted at any indentation.
func YAML(requests, limits quantity.Amounts) string {
	return resourcesKey(entries(requests), entries(limits))
}

func resourcesKey(requests, limits []string) string {
	var parts []string
	if len(requests) > 0 {
		parts = append(parts, mapping("requests", requests))
	}
	if len(limits) > 0 {
		parts = append(parts, mapping("limits", limits))
	}
	return mapping("resources", parts)
}

func mapping(key string, entries []string) string {
	return key + ": {" + strings.Join(entries, ", ") + "}"
}

func entries(amounts quantity.Amounts) (all []string) {
	for _, r := range quantity.Resources() {
		if n := amounts.Get(r); n > 0 {
			all = append(all, string(r)+": "+r.Spell(n))
		}
	}
	return all
}

// within does nothing for a bound that is not set.
func within(n, bound int64) int64 {
	if bound > 0 {
		return min(n, bound)
	}
	return n
}
