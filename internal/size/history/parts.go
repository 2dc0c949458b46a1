package history

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Part is a part of a history that is stored and bounded by itself, so that pull requests can take no room from branches, nor forks from either.
type Part int

// The needs come first, from the most trusted.
const (
	// MergedNeeds are those of all builds but pull requests.
	MergedNeeds Part = iota
	PullNeeds
	ForkNeeds
	// Usage is what reports show.
	Usage
	// Recent is the latest stages, as a summary.List.
	Recent
	parts
)

// Part gives the part that has the kind's needs.
func (k Kind) Part() Part {
	switch k {
	case PullRequest:
		return PullNeeds
	case Fork:
		return ForkNeeds
	}
	return MergedNeeds
}

type (
	// Encoded has each Part. One of pull requests' needs is empty if there are none.
	Encoded [parts][]byte
	// Room has a number of bytes for each Part.
	Room [parts]int
)

// maxEncoded is what a ConfigMap holds beside the names. Recent gives way where the other parts leave too little of it.
const maxEncoded = 1<<20 - 4096

// MaxRoom bounds a pipeline's parts. The needs of the zero Class take none of it, and are always kept whole.
func MaxRoom() Room {
	return Room{MergedNeeds: 64 << 10, PullNeeds: 48 << 10, ForkNeeds: 32 << 10, Usage: 384 << 10, Recent: 32 << 10}
}

// minRecentRoom lets a new pipeline show its last stages while idle ones hold all the room.
const minRecentRoom = 3 << 10

// Encode first drops from the history what does not fit the room.
func (p *Pipeline) Encode(room Room) (encoded Encoded) {
	for part, most := range MaxRoom() {
		room[part] = min(room[part], most)
	}
	for part := range Usage {
		p.fitNeeds(part, room[part])
		classes := p.classesIn(part)
		if len(classes) > 0 || part == MergedNeeds {
			encoded[part] = encode(classesLayout(&classes, Format))
		}
	}
	encoded[Usage] = p.fitUsage(room[Usage])
	left := maxEncoded
	for _, part := range encoded {
		left -= len(part)
	}
	encoded[Recent] = p.Recent.Within(min(max(room[Recent], minRecentRoom), max(left, 0)))
	return encoded
}

// fitNeeds takes from the class with the most steps those that are longest unused.
func (p *Pipeline) fitNeeds(part Part, room int) {
	for {
		classes := slices.DeleteFunc(p.classesIn(part), func(n *needs) bool { return n.class == Class{} })
		if len(classes) == 0 || len(encode(classesLayout(&classes, Format))) <= room {
			return
		}
		largest := slices.MaxFunc(classes, func(a, b *needs) int { return cmp.Compare(len(a.steps), len(b.steps)) })
		if len(largest.steps) == 0 {
			p.classes = slices.DeleteFunc(p.classes, func(n *needs) bool { return n == largest })
		}
		slices.SortStableFunc(largest.steps, func(a, b stepNeeds) int { return cmp.Compare(b.taught, a.taught) })
		largest.steps = largest.steps[:len(largest.steps)*9/10]
	}
}

// fitUsage drops older runs, and then whole steps.
func (p *Pipeline) fitUsage(room int) (usage []byte) {
	runs, layout := KeptRuns, func(c *codec) { p.usageLayout(c, Format) }
	for usage = encode(layout); len(usage) > room && len(p.Steps) > 0; usage = encode(layout) {
		if runs == 1 {
			p.keepSteps(len(p.Steps) * 9 / 10)
		}
		runs = max(runs/2, 1)
		for i := range p.Steps {
			p.Steps[i].Runs = last(p.Steps[i].Runs, runs)
		}
	}
	return usage
}

// DecodeNeeds reads what sizes depend on. A part that cannot be read stays as it was.
func (p *Pipeline) DecodeNeeds(format int, encoded Encoded) error {
	var faults []error
	for part := range Usage {
		classes, err := decodeClasses(format, part, encoded[part])
		if err != nil {
			faults = append(faults, fmt.Errorf("its needs cannot be read: %w", err))
			continue
		}
		p.classes = slices.DeleteFunc(p.classes, func(n *needs) bool { return n.class.Kind.Part() == part })
		p.addClasses(classes...)
	}
	return errors.Join(faults...)
}

func decodeClasses(format int, part Part, data []byte) (classes []*needs, err error) {
	switch {
	case part != MergedNeeds && len(data) == 0:
		return nil, nil
	case format == 1:
		classes = []*needs{{}}
		err = decode(data, func(c *codec) { classes[0].layout(c, format) })
		// A pipeline that only pull requests had built stored needs too, and they were empty.
		classes = slices.DeleteFunc(classes, func(n *needs) bool { return n.taught == 0 })
	default:
		err = decode(data, classesLayout(&classes, format))
	}
	for i, n := range classes {
		if n.class.Kind.Part() != part || i > 0 && classes[i-1].class.compare(n.class) >= 0 {
			return nil, cmp.Or(err, errShape)
		}
	}
	return classes, err
}

// DecodeUsage reads what reports show. After an error, p is as it was.
func (p *Pipeline) DecodeUsage(format int, data []byte) error {
	read := Pipeline{Key: p.Key, Link: p.Link, Recent: p.Recent, classes: p.classes}
	if err := decode(data, func(c *codec) { read.usageLayout(c, format) }); err != nil {
		return fmt.Errorf("its totals cannot be read: %w", err)
	}
	*p = read
	return nil
}
