package sizing

import "github.com/dronerunnerkube/drone-runner-kube/internal/quantity"

// Rule is the last rule that changed a figure, in the words that tables and
// JSON show. It is empty where a figure is not set.
type Rule string

// The rules that make a request.
const (
	OwnRequest       Rule = "own request"
	Minimum          Rule = "minimum"
	RaisedToMinimum  Rule = "raised to the minimum"
	ShareOfTotal     Rule = "share of the stage total"
	RaisedToTotal    Rule = "raised to fill the stage total"
	LoweredToLimit   Rule = "lowered to the limit"
	LoweredToMaximum Rule = "lowered to the maximum"
	ScaledToPeak     Rule = "scaled to the peak"
)

// The rules that make a limit.
const (
	OwnLimit        Rule = "own limit"
	RunnerLimit     Rule = "runner limit"
	RaisedToRequest Rule = "LimitRange default, raised to the request"
)

// The rules of a LimitRange, which make either.
const (
	RangeDefault Rule = "LimitRange default"
	RangeMinimum Rule = "fitted to a LimitRange minimum"
	RangeMaximum Rule = "fitted to a LimitRange maximum"
	RangeRatio   Rule = "fitted to a LimitRange ratio"
	RangePod     Rule = "fitted to a LimitRange for pods"
)

// Rules holds one rule for each resource.
type Rules struct{ CPU, Memory, Storage Rule }

// Get returns the rule for one resource.
func (rules Rules) Get(r quantity.Resource) Rule { return *rules.field(r) }

func (rules *Rules) field(r quantity.Resource) *Rule {
	switch r {
	case quantity.CPU:
		return &rules.CPU
	case quantity.Memory:
		return &rules.Memory
	default:
		return &rules.Storage
	}
}
