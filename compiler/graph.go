package compiler

import (
	"iter"
	"math/bits"
	"slices"
)

// orderSteps decides which steps each step waits for.
func orderSteps(d *draft) error {
	before := declaredOrder(d.declared)
	nearest := map[*step]stepSet{}
	for _, s := range d.steps {
		s.After = slices.Collect(members(nearestRunning(s, before, nearest)))
		for _, number := range s.After {
			s.DependsOn = append(s.DependsOn, d.step(number).Name)
		}
	}
	waitForServices(d)
	for _, s := range d.steps {
		findAncestors(d, s)
	}
	return nil
}

func (d *draft) step(number int) *step { return d.steps[number-1] }

// declaredOrder gives the steps that each one follows directly: the one before
// it, or, once any step has depends_on, those that it names, else the clone step.
func declaredOrder(steps []*step) map[*step][]*step {
	isGraph := slices.ContainsFunc(steps, func(s *step) bool { return len(s.source.DependsOn) > 0 })
	byName := make(map[string]*step, len(steps))
	for _, s := range steps {
		byName[s.Name] = s
	}
	before := make(map[*step][]*step, len(steps))
	for i, s := range steps {
		for _, name := range s.source.DependsOn {
			if named, ok := byName[name]; ok {
				before[s] = append(before[s], named)
			}
		}
		switch {
		case i == 0 || len(before[s]) > 0:
		case !isGraph:
			before[s] = steps[i-1 : i]
		case steps[0].isClone:
			before[s] = steps[:1]
		}
	}
	return before
}

// nearestRunning looks through the steps that cannot run, so that the order
// still holds between those on either side of them.
func nearestRunning(s *step, before map[*step][]*step, known map[*step]stepSet) stepSet {
	if set, ok := known[s]; ok {
		return set
	}
	known[s] = nil
	var set stepSet
	for _, earlier := range before[s] {
		if earlier.runs {
			set.add(earlier.Number)
		} else {
			set.addAll(nearestRunning(earlier, before, known))
		}
	}
	known[s] = set
	return set
}

// waitForServices puts each service before the steps that it does not itself
// wait for. Taking one service at a time keeps two of them from forming a cycle.
func waitForServices(d *draft) {
	for _, service := range d.steps {
		if !service.isService {
			continue
		}
		var needed stepSet
		collect(d, service, &needed)
		for _, s := range d.steps {
			at, has := slices.BinarySearch(s.After, service.Number)
			if !s.isService && !has && !needed.has(s.Number) {
				s.After = slices.Insert(s.After, at, service.Number)
			}
		}
	}
}

func collect(d *draft, s *step, seen *stepSet) {
	for _, number := range s.After {
		if !seen.has(number) {
			seen.add(number)
			collect(d, d.step(number), seen)
		}
	}
}

func findAncestors(d *draft, s *step) stepSet {
	if s.ancestors == nil {
		s.ancestors = stepSet{}
		for _, number := range s.After {
			s.ancestors.add(number)
			s.ancestors.addAll(findAncestors(d, d.step(number)))
		}
	}
	return s.ancestors
}

// stepSet is a set of step numbers, one bit each, which keeps the questions
// about a long pipeline's ancestors cheap.
type stepSet []uint64

func (s *stepSet) add(number int) {
	s.grow(number/64 + 1)
	(*s)[number/64] |= 1 << (number % 64)
}

func (s *stepSet) addAll(other stepSet) {
	s.grow(len(other))
	for i, word := range other {
		(*s)[i] |= word
	}
}

func (s *stepSet) grow(words int) {
	if missing := words - len(*s); missing > 0 {
		*s = append(*s, make(stepSet, missing)...)
	}
}

func (s *stepSet) has(number int) bool {
	return number/64 < len(*s) && (*s)[number/64]&(1<<(number%64)) != 0
}

func (s *stepSet) meets(other stepSet) bool {
	for i := range min(len(*s), len(other)) {
		if (*s)[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

// members yields the numbers in rising order.
func members(s stepSet) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
