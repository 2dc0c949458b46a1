package policy

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Resources are a policy's sizes. A zero figure is not set.
type Resources struct {
	// Request is the stage total.
	Request quantity.Amounts
	// Limit applies to each container.
	Limit      quantity.Amounts
	MinRequest quantity.Amounts
	MaxRequest quantity.Amounts
	// Reserve and Learn are "" if they are not set.
	Reserve sizing.Reserve
	Learn   sizing.Learn
	// Defaults are in the order in which they are tried.
	Defaults []ImageDefault
}

// Figures names one of a policy's sets of figures, by its key under resources.
type Figures string

// The sets of figures.
const (
	Request    Figures = "request"
	Limit      Figures = "limit"
	MinRequest Figures = "min_request"
	MaxRequest Figures = "max_request"
)

func (r Resources) get(key Figures) quantity.Amounts {
	switch key {
	case Request:
		return r.Request
	case Limit:
		return r.Limit
	case MinRequest:
		return r.MinRequest
	default:
		return r.MaxRequest
	}
}

// Sets returns the name of the policy in which a figure is written: p, or one that it extends.
func (p *Policy) Sets(key Figures, resource quantity.Resource) string {
	return p.definedIn(func(own settings) bool { return own.resources.get(key).Get(resource) != 0 }).Name
}

// SetsReserve returns the name of the policy in which Reserve is written: p, or one that it extends.
func (p *Policy) SetsReserve() string {
	return p.definedIn(func(own settings) bool { return own.resources.Reserve != "" }).Name
}

func (p *Policy) decodeResources(n yamldoc.Node) {
	z := pipeline.Sizes{Strict: true}
	r := &p.Resources
	z.Block(n, yamldoc.Fields{
		string(Request):    z.Total(&r.Request),
		string(Limit):      z.Amounts(&r.Limit),
		string(MinRequest): z.Minimum(&r.MinRequest),
		string(MaxRequest): z.Amounts(&r.MaxRequest),
		"reserve":          yamldoc.Into(&r.Reserve, pipeline.DecodeReserve),
		"learn":            yamldoc.Into(&r.Learn, z.DecodeLearn),
		"defaults":         yamldoc.ListInto(&r.Defaults, func(n yamldoc.Node) ImageDefault { return decodeImageDefault(n, &z) }),
	}, map[string]string{"requests": "request", "limits": "limit"})
	p.Warnings = append(p.Warnings, z.Warnings...)
}
