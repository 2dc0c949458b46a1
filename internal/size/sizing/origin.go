package sizing

import (
	"cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// OriginKind is a kind of place in which a figure can be set.
type OriginKind int

// The kinds. The zero value stands where a figure is not set.
const (
	OfStep OriginKind = iota + 1
	OfPipeline
	OfHistory
	OfGuess
	OfPolicy
	OfVariable
	OfLimitRange
)

// Origin says who set a figure. Name is that of the policy, the variable or the LimitRange.
type Origin struct {
	Kind OriginKind
	Name string
}

// IsOperators reports whether only the runner's operator can change the figure.
func (o Origin) IsOperators() bool { return o.Kind >= OfPolicy }

// String gives words that fit "which ... sets" and "from ...".
func (o Origin) String() string {
	switch o.Kind {
	case OfStep:
		return "the step itself"
	case OfPipeline:
		return "the pipeline's resources key"
	case OfHistory:
		return "the history of earlier builds"
	case OfGuess:
		return "the runner's guess"
	case OfPolicy:
		return "the policy " + text.Quote(o.Name)
	case OfVariable:
		return "the runner's " + o.Name
	case OfLimitRange:
		return "the LimitRange " + text.Quote(o.Name)
	}
	return ""
}

// Origins holds one origin for each resource.
type Origins struct{ CPU, Memory, Storage Origin }

// Get returns the origin for one resource.
func (o Origins) Get(r quantity.Resource) Origin { return *o.field(r) }

// Set replaces the origin for one resource.
func (o *Origins) Set(r quantity.Resource, origin Origin) { *o.field(r) = origin }

func (o *Origins) field(r quantity.Resource) *Origin {
	switch r {
	case quantity.CPU:
		return &o.CPU
	case quantity.Memory:
		return &o.Memory
	default:
		return &o.Storage
	}
}

// origins are those of a column's settings.
type origins struct{ minimum, maximum, total, limit Origin }

func (c *column) readOrigins(in Input) origins {
	read := func(from Origins, setting string) Origin {
		return cmp.Or(from.Get(c.resource), Origin{OfVariable, c.variable(setting)})
	}
	return origins{read(in.From.Minimum, "MIN_REQUEST"), read(in.From.Maximum, "MAX_REQUEST"), read(in.From.Total, "REQUEST"), read(in.From.Limit, "LIMIT")}
}

func (c *column) recordOrigins(cell *cell, step Step, sized *Sized) {
	request, bound := c.originOf(cell.requestRule), c.originOfMaxLimit(cell)
	switch cell.requestRule {
	case LoweredToLimit:
		request = c.originOf(cell.limitRule)
	case ImageDefault:
		request = step.DefaultFrom
	default:
	}
	sized.RequestFrom.Set(c.resource, request)
	sized.LimitFrom.Set(c.resource, c.originOf(cell.limitRule))
	sized.MaxLimitFrom.Set(c.resource, bound)
	if c.maximum > 0 && c.maximum == lower(c.maximum, cell.maxLimit) {
		bound = c.from.maximum
	}
	sized.MaxRequestFrom.Set(c.resource, bound)
}

func (c *column) originOfMaxLimit(cell *cell) Origin {
	switch cell.maxLimit {
	case 0:
		return Origin{}
	case c.runnerLimit:
		return c.from.limit
	case c.container.max.value:
		return c.originOf(RangeMaximum)
	}
	return c.originOf(RangePod)
}

func (c *column) originOf(rule Rule) Origin {
	switch rule {
	case OwnRequest, OwnLimit:
		return Origin{Kind: OfStep}
	case FromHistory, DiskFromHistory:
		return Origin{Kind: OfHistory}
	case BuiltInGuess, GuessFromOtherBuilds, GuessFromOtherImage, GuessFromImageInRepo, GuessFromImageElsewhere:
		return Origin{Kind: OfGuess}
	case Minimum, RaisedToMinimum:
		return c.from.minimum
	case ShareOfTotal, RaisedToTotal:
		return c.from.total
	case LoweredToMaximum:
		return c.from.maximum
	case RunnerLimit:
		return c.from.limit
	case RangeDefault, RaisedToRequest:
		return Origin{OfLimitRange, cmp.Or(c.container.defaultLimit.from, c.container.defaultRequest.from)}
	case RangeMinimum:
		return Origin{OfLimitRange, c.container.min.from}
	case RangeMaximum:
		return Origin{OfLimitRange, c.container.max.from}
	case RangeRatio:
		return Origin{OfLimitRange, cmp.Or(c.container.ratio.from, c.pod.ratio.from)}
	case RangePod:
		return Origin{OfLimitRange, cmp.Or(c.pod.max.from, c.pod.min.from)}
	default:
		return Origin{}
	}
}
