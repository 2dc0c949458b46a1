package pipeline

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Sizes decodes the resources block of a step, a pipeline or a policy.
type Sizes struct {
	// Warnings belong in a log: a mistyped size changes what a build gets.
	Warnings yamldoc.Problems
	// Strict makes an error of a key that is unknown.
	Strict bool

	// extended is nil where extended resources have no place.
	extended map[corev1.ResourceName]int64
}

type cpuParser func(text string) (milli int64, warning string, err error)

func (s *Step) decodeResources(n node) {
	z := Sizes{extended: map[corev1.ResourceName]int64{}}
	s.Resources = z.container(n)
	if len(z.extended) > 0 {
		s.Resources.Extended = z.extended
	}
	s.Warnings = append(s.Warnings, z.Warnings...)
}

func (c *Clone) decodeResources(n node) {
	var z Sizes
	c.Resources = z.container(n)
	c.Warnings = z.Warnings
}

func (p *Pipeline) decodeResources(n node) {
	var z Sizes
	z.Block(n, fields{
		"requests": z.Amounts(&p.Resources.Requests),
		"limits":   z.Amounts(&p.Resources.Limits),
		"reserve":  yamldoc.Into(&p.Reserve, DecodeReserve),
		"learn":    yamldoc.Into(&p.Learn, z.DecodeLearn),
	}, map[string]string{"request": "requests"}) // not limit: that would turn a file that runs into a lint error
	p.Warnings = z.Warnings
}

func (z *Sizes) container(n node) Resources {
	var r Resources
	z.Block(n, fields{"requests": z.Amounts(&r.Requests), "limits": z.Amounts(&r.Limits)}, map[string]string{"request": "requests", "limit": "limits"})
	return r
}

// Block decodes the keys directly under resources. A key of aliases is read
// as the key that it maps to, with a warning, and the right key overrides it.
func (z *Sizes) Block(n yamldoc.Node, known yamldoc.Fields, aliases map[string]string) {
	entries := n.Combined()
	for _, e := range entries {
		if right, ok := aliases[e.Key]; ok {
			z.warn(e.Node, "is read as %q; write that", right)
			known[right](e.Node)
		}
	}
	for _, e := range entries {
		if decode, ok := known[e.Key]; ok {
			decode(e.Node)
		} else if aliases[e.Key] == "" {
			z.unknown(e, known.Keys())
		}
	}
}

// Amounts makes the decoder of a set of figures, such as requests.
func (z *Sizes) Amounts(target *quantity.Amounts) func(yamldoc.Node) {
	return z.amounts(target, quantity.ParseCPU)
}

// Total is Amounts for the operator's stage total.
func (z *Sizes) Total(target *quantity.Amounts) func(yamldoc.Node) {
	return z.amounts(target, quantity.ParseCPUFloor)
}

// Minimum is Total without a warning, as a few millicores are no mistake in a minimum.
func (z *Sizes) Minimum(target *quantity.Amounts) func(yamldoc.Node) {
	return z.amounts(target, func(text string) (int64, string, error) {
		milli, _, err := quantity.ParseCPUFloor(text)
		return milli, "", err
	})
}

func (z *Sizes) amounts(target *quantity.Amounts, parse cpuParser) func(node) {
	return func(n node) {
		known := z.amountFields(target, parse)
		for _, e := range n.Entries() {
			if decode, ok := known[e.Key]; ok {
				decode(e.Node)
			} else if isExtended(e.Key) && z.extended != nil {
				z.decodeExtended(e)
			} else {
				z.unknown(e, known.Keys())
			}
		}
	}
}

func (z *Sizes) amountFields(a *quantity.Amounts, parse cpuParser) fields {
	storage := func(n node) { a.Storage = cmp.Or(decodeBytes(n), a.Storage) }
	return fields{
		"cpu":               func(n node) { a.CPU = z.decodeCPU(n, parse) },
		"memory":            yamldoc.Into(&a.Memory, decodeBytes),
		"ephemeral-storage": storage,
		"ephemeral_storage": storage,
	}
}

// figure returns a number such as 1_000 in plain digits, and anything else as written.
func figure(n node) string {
	if number, ok := n.Value().(int64); ok {
		return yamldoc.Format(number)
	}
	return strings.TrimSpace(n.Text())
}

func (z *Sizes) decodeCPU(n node, parse cpuParser) int64 {
	word := figure(n)
	if word == "" {
		return 0
	}
	milli, warning, err := parse(word)
	if err != nil {
		n.Errorf("%v", err)
	} else if warning != "" {
		z.warn(n, "%s", warning)
	}
	return milli
}

func decodeBytes(n node) int64 {
	word := figure(n)
	if word == "" {
		return 0
	}
	bytes, err := quantity.ParseBytes(word)
	if err != nil {
		n.Errorf("%v", err)
	}
	return bytes
}

func isExtended(key string) bool {
	return strings.Contains(key, "/") || quantity.IsHugePages(key)
}

func (z *Sizes) decodeExtended(e yamldoc.Entry) {
	word := figure(e.Node)
	if word == "" {
		return
	}
	name := corev1.ResourceName(e.Key)
	amount, err := quantity.ParseExtended(e.Key, word)
	switch {
	case err != nil:
		e.Errorf("%v", err)
	case amount == 0:
	case z.extended[name] != 0 && z.extended[name] != amount:
		e.Errorf("the request and the limit differ, which Kubernetes refuses for this resource; give only one of them")
	default:
		z.extended[name] = amount
	}
}

// DecodeReserve reads resources.reserve.
func DecodeReserve(n yamldoc.Node) sizing.Reserve {
	word := n.Text()
	if word == "" {
		return ""
	}
	reserve, err := sizing.ParseReserve(word)
	if err != nil {
		n.Errorf("%v", err)
	}
	return reserve
}

// DecodeLearn reads resources.learn. A wrong value only draws a warning, as files that have one ran before the key meant anything.
func (z *Sizes) DecodeLearn(n yamldoc.Node) sizing.Learn {
	if n.IsMapping() || n.IsList() {
		z.warn(n, "is ignored: write off, show or apply")
		return ""
	}
	learn, err := sizing.ParseLearn(n.Text())
	if err != nil {
		z.warn(n, "is ignored: %v", err)
	}
	return learn
}

func (z *Sizes) warn(n node, format string, args ...any) { z.Warnings.Add(n.Problem(format, args...)) }

func holdsDevice(e yamldoc.Entry) bool {
	if isExtended(e.Key) || strings.HasPrefix(strings.ToLower(e.Key), "gpu") {
		return true
	}
	quiet, _ := e.Reporting()
	return e.IsMapping() && slices.ContainsFunc(quiet.Entries(), holdsDevice)
}

// unknown warns of a key. It refuses one that is or holds a device, without which the build would not be the one that was meant.
func (z *Sizes) unknown(e yamldoc.Entry, known []string) {
	switch {
	case holdsDevice(e) && (!z.Strict || !e.IsMapping()):
		e.Errorf(`a device cannot be asked for in this way; write it in the step that needs it, with its full name, as in "resources: {limits: {nvidia.com/gpu: 1}}"`)
	case z.Strict:
		e.Refuse(known)
	case !z.Warnings.Full():
		z.warn(e.Node, "unknown key, which is ignored; %s", yamldoc.Suggest(e.Key, known))
	}
}
