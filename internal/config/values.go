package config

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Duration is a length of time. A bare number is seconds.
type Duration time.Duration

// Value returns the length of time.
func (d Duration) Value() time.Duration { return time.Duration(d) }

// Decode reads a number of seconds, or a duration such as 1m30s.
func (d *Duration) Decode(text string) error {
	value, ok := quantity.ParseSeconds(text)
	if !ok {
		return fmt.Errorf("%q is not a length of time; write seconds, such as 90, or a duration, such as 1m30s", text)
	}
	*d = Duration(value)
	return nil
}

// CPU is an amount of CPU.
type CPU struct {
	Milli int64
	// Doubt is a warning, if the text was read as millicores but may have been meant as cores.
	Doubt string
}

// Decode reads millicores or cores.
func (c *CPU) Decode(text string) (err error) {
	c.Milli, c.Doubt, err = quantity.ParseCPU(text)
	return err
}

// CPUFloor is the stage total or the minimum, where every bare whole number is millicores.
type CPUFloor CPU

// Decode reads millicores, or cores with a decimal point.
func (c *CPUFloor) Decode(text string) (err error) {
	c.Milli, c.Doubt, err = quantity.ParseCPUFloor(text)
	return err
}

// Bytes is an amount of memory or storage.
type Bytes int64

// Decode reads a size. A bare number is bytes.
func (b *Bytes) Decode(text string) error {
	n, err := quantity.ParseBytes(text)
	*b = Bytes(n)
	return err
}

// PullPolicy is the pull of steps that set none, or "" if the image's tag decides.
type PullPolicy corev1.PullPolicy

// Decode reads the words of a step's pull.
func (p *PullPolicy) Decode(text string) error {
	policy, known := pipeline.ParsePull(text)
	if !known {
		return fmt.Errorf("%q is not a pull policy; write %s", text, pipeline.PullWords)
	}
	*p = PullPolicy(policy)
	return nil
}

// List is a list whose entries are parted by commas.
type List []string

// Decode reads the entries, without the blanks around them.
func (l *List) Decode(text string) error {
	*l = entries(text)
	return nil
}

// Matches reports whether any entry, taken as a pattern, matches the name.
func (l *List) Matches(name string) bool {
	return slices.ContainsFunc(*l, func(pattern string) bool {
		ok, _ := path.Match(pattern, name)
		return ok
	})
}

// Map is written key:value,key:value. A value may itself hold colons.
type Map map[string]string

// Decode reads the pairs. Its errors quote nothing, as values may be secret.
func (m *Map) Decode(text string) error {
	*m = Map{}
	return eachPair(text, func(key, value string) { (*m)[key] = value })
}

func eachPair(text string, add func(key, value string)) error {
	for i, entry := range entries(text) {
		key, value, ok := strings.Cut(entry, ":")
		key = strings.TrimSpace(key)
		if !ok || key == "" {
			return fmt.Errorf("entry %d is not key:value; write key:value,key:value, with no comma inside a value", i+1)
		}
		add(key, strings.TrimSpace(value))
	}
	return nil
}

func entries(text string) []string {
	var list []string
	for entry := range strings.SplitSeq(text, ",") {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			list = append(list, entry)
		}
	}
	return list
}
