package sizing

import "github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"

// Rule is the last rule that changed a figure.
type Rule int

// The rules.
const (
	// NoRule stands where a figure is not set.
	NoRule Rule = iota

	// These make a request.
	OwnRequest
	Minimum
	RaisedToMinimum
	ShareOfTotal
	RaisedToTotal
	LoweredToLimit
	LoweredToMaximum
	ScaledToPeak
	FromHistory
	DiskFromHistory
	ImageDefault
	BuiltInGuess
	GuessFromOtherBuilds
	GuessFromOtherImage
	GuessFromImageInRepo
	GuessFromImageElsewhere
	AfterEviction
	CutDown

	// These make a limit.
	OwnLimit
	RunnerLimit
	RaisedToRequest

	// These make either.
	RangeDefault
	RangeMinimum
	RangeMaximum
	RangeRatio
	RangePod
)

// ruleKind says whose rule it is.
type ruleKind int

const (
	ofRunner ruleKind = iota
	ofGuess
	ofLimitRange
)

var ruleTable = [...]struct {
	kind ruleKind
	text string
}{
	OwnRequest:              {ofRunner, "own request"},
	Minimum:                 {ofRunner, "minimum"},
	RaisedToMinimum:         {ofRunner, "raised to the minimum"},
	ShareOfTotal:            {ofRunner, "share of the stage total"},
	RaisedToTotal:           {ofRunner, "raised to fill the stage total"},
	LoweredToLimit:          {ofRunner, "lowered to the limit"},
	LoweredToMaximum:        {ofRunner, "lowered to the maximum"},
	ScaledToPeak:            {ofRunner, "scaled to the peak"},
	FromHistory:             {ofRunner, "learned"},
	DiskFromHistory:         {ofRunner, "share of the learned disk"},
	ImageDefault:            {ofRunner, "default for the image"},
	BuiltInGuess:            {ofGuess, "built-in guess"},
	GuessFromOtherBuilds:    {ofGuess, "guess from its other builds"},
	GuessFromOtherImage:     {ofGuess, "guess from its earlier image"},
	GuessFromImageInRepo:    {ofGuess, "guess from its image in this repository"},
	GuessFromImageElsewhere: {ofGuess, "guess from its image elsewhere"},
	CutDown:                 {ofRunner, "cut down to fit"},
	AfterEviction:           {ofRunner, "raised for the rerun"},
	OwnLimit:                {ofRunner, "own limit"},
	RunnerLimit:             {ofRunner, "runner limit"},
	RaisedToRequest:         {ofLimitRange, "LimitRange default, raised to the request"},
	RangeDefault:            {ofLimitRange, "LimitRange default"},
	RangeMinimum:            {ofLimitRange, "fitted to a LimitRange minimum"},
	RangeMaximum:            {ofLimitRange, "fitted to a LimitRange maximum"},
	RangeRatio:              {ofLimitRange, "fitted to a LimitRange ratio"},
	RangePod:                {ofLimitRange, "fitted to a LimitRange for pods"},
}

// String gives the words that JSON has. They are empty for NoRule.
func (r Rule) String() string { return ruleTable[r].text }

// plain gives the words that tables show, which a developer knows.
func (r Rule) plain() string {
	switch r {
	case Minimum, ShareOfTotal:
		return "no request set"
	case RaisedToTotal:
		return "raised to the pod's minimum"
	case DiskFromHistory:
		return "learned for the workspace"
	default:
		return r.String()
	}
}

// MarshalText writes the rule as its words.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// IsGuess reports whether the figure stands in for one that is yet to be measured.
func (r Rule) IsGuess() bool { return ruleTable[r].kind == ofGuess }

func (r Rule) comesFromRange() bool { return ruleTable[r].kind == ofLimitRange }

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
