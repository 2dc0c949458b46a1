package history

import (
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Evidence is all that a pipeline's sizes are learned or guessed from.
type Evidence struct {
	// Pipeline is nil if it has no history.
	Pipeline *Pipeline
	// Images has what the steps of other pipelines need in each of this one's images.
	Images map[string]sizing.Learned
	// Read is when that was so. It decides whether a ceiling still holds.
	Read time.Time
}

// Propose gives each step what the nearest evidence shows.
func (e Evidence) Propose(q Query) Proposal {
	s := e.newSearch(q)
	proposal := Proposal{Steps: make([]sizing.Learned, len(q.Steps)), Disk: s.disk(), Ceiling: s.ceiling()}
	for i := range q.Steps {
		proposal.Steps[i] = nearest(i, s.ownRuns, s.otherBuilds, s.sameName, s.sameImage, s.otherPipelines)
	}
	if q.Class.Kind == Fork {
		q.Class.Kind = PullRequest
		proposal.boundFork(e.newSearch(q))
	}
	for i := range proposal.Steps {
		if step := &proposal.Steps[i]; step.Source == sizing.OtherBuilds && s.hasOnlyWarmRuns(i) {
			step.MemoryAtLeast = true
		}
	}
	return proposal
}

// search looks for the evidence on one query's steps.
type search struct {
	Evidence
	query    Query
	ids      []StepID
	declared map[string]bool
	// alike and unlike have the classes that may size the build, nearest first: those with a cache like its own, and the others.
	alike, unlike []*needs
	matches       map[*needs][]int
	byImage       map[string]sizing.Learned
}

func (e Evidence) newSearch(q Query) *search {
	s := &search{Evidence: e, query: q, declared: nameSet(q.Declared), matches: map[*needs][]int{}}
	for _, step := range q.Steps {
		s.ids = append(s.ids, step.stored())
	}
	for _, kind := range q.Class.Kind.sources() {
		if n := e.Pipeline.needsOf(Class{kind, q.Class.ColdCache}); n != nil {
			s.alike = append(s.alike, n)
		}
		if n := e.Pipeline.needsOf(Class{kind, !q.Class.ColdCache}); n != nil {
			s.unlike = append(s.unlike, n)
		}
	}
	return s
}

func (s *search) classes() []*needs { return slices.Concat(s.alike, s.unlike) }

// nearest asks the sources in turn, until one has a run that passed. Those before it only show what a step needs at least.
func nearest(step int, sources ...func(step int) sizing.Learned) (found sizing.Learned) {
	for _, source := range sources {
		found = higher(found, source(step))
		if isSettled(found) {
			break
		}
	}
	return found
}

func isSettled(l sizing.Learned) bool { return l.Request.Memory > 0 && !l.MemoryAtLeast }

// higher gives the higher of each figure. It names the farther evidence if that asks for more memory or disk, unless the step's own runs have passed.
func higher(near, far sizing.Learned) sizing.Learned {
	if near.Request == (quantity.Amounts{}) && far.Request != (quantity.Amounts{}) {
		return far
	}
	result := near
	isOwn := isSettled(near) && !near.Source.IsGuess()
	if !isOwn && (far.Request.Memory > near.Request.Memory || far.Request.Storage > near.Request.Storage) {
		result = far
	}
	for _, r := range quantity.Resources() {
		result.Request.Set(r, max(near.Request.Get(r), far.Request.Get(r)))
	}
	result.Measured = near.Measured
	result.MemoryAtLeast = result.MemoryAtLeast && !isSettled(near) && !isSettled(far)
	return result
}

func asGuess(l sizing.Learned, source sizing.Source) sizing.Learned {
	l.Source, l.Measured = source, 0
	return l
}

// stepIn gives what a class has of a step, under its name or a former one, or nil.
func (s *search) stepIn(n *needs, step int) *stepNeeds {
	if s.matches[n] == nil {
		s.matches[n] = n.match(s.ids, s.declared)
	}
	if i := s.matches[n][step]; i >= 0 {
		return &n.steps[i]
	}
	return nil
}

func (s *search) ownRuns(step int) sizing.Learned {
	class, isRepeatable := s.query.Class, s.query.Steps[step].Repeatable
	if len(s.alike) == 0 || s.alike[0].class != class {
		return sizing.Learned{}
	}
	own := s.stepIn(s.alike[0], step)
	if own == nil {
		return sizing.Learned{}
	}
	learned := own.learned(isRepeatable)
	if own.id.Name != s.ids[step].Name {
		learned.Source = sizing.FormerName
	}
	if own.follows == 0 {
		return learned
	}
	for _, n := range s.classes() {
		leader := s.stepIn(n, step)
		if leader != nil && n.class.leads(class) {
			learned = higher(learned, asGuess(leader.learned(isRepeatable), sizing.OtherBuilds))
		}
	}
	return learned
}

// otherBuilds takes the nearest class that has the step. A cold build needs at least what a warm one does, so it takes the nearest of both.
func (s *search) otherBuilds(step int) sizing.Learned {
	first := func(classes []*needs) (found sizing.Learned) {
		for _, n := range classes {
			other := s.stepIn(n, step)
			if other == nil || n.class == s.query.Class || isSettled(found) {
				continue
			}
			learned := other.learned
			if n.class.ColdCache && !s.query.Class.ColdCache {
				learned = other.withoutEarlyMargin
			}
			found = higher(found, asGuess(learned(s.query.Steps[step].Repeatable), sizing.OtherBuilds))
		}
		return found
	}
	alike := first(s.alike)
	if isSettled(alike) && !s.query.Class.ColdCache {
		return alike
	}
	return higher(alike, first(s.unlike))
}

// hasOnlyWarmRuns reports whether the build is cold, and the step has passed in no such build.
func (s *search) hasOnlyWarmRuns(step int) bool {
	return s.query.Class.ColdCache && !slices.ContainsFunc(s.alike, func(n *needs) bool {
		cold := s.stepIn(n, step)
		return cold != nil && isSettled(cold.learned(false))
	})
}

// sameName takes the step in the image that it had last.
func (s *search) sameName(step int) sizing.Learned {
	id := s.ids[step]
	for _, n := range s.classes() {
		var latest *stepNeeds
		for i := range n.steps {
			other := &n.steps[i]
			if other.id.Name == id.Name && other.id.Image != id.Image && (latest == nil || other.taught >= latest.taught) {
				latest = other
			}
		}
		if latest != nil {
			return asGuess(latest.learned(s.query.Steps[step].Repeatable), sizing.OtherImage)
		}
	}
	return sizing.Learned{}
}

// sameImage takes the largest of the repository's steps in the image. Of this pipeline's, those in the nearest class that has any count.
func (s *search) sameImage(step int) sizing.Learned {
	if s.byImage == nil {
		s.byImage = map[string]sizing.Learned{}
		for _, n := range slices.Backward(s.classes()) {
			for _, size := range imageSizes(n) {
				s.byImage[size.Image] = size.Learned(sizing.ImageInRepo)
			}
		}
	}
	own, others := s.byImage[s.ids[step].Image], s.otherPipelines(step)
	if others.Source == sizing.ImageInRepo {
		return higher(own, others)
	}
	return own
}

func (s *search) otherPipelines(step int) sizing.Learned { return s.Images[s.query.Steps[step].Image] }

// disk is the build's own, or else that of the nearest class. It is never less than a branch's, whose files it has too.
func (s *search) disk() (found sizing.Learned) {
	for _, n := range s.classes() {
		switch {
		case n.class == s.query.Class:
			found = n.learnedDisk()
		case found.Builds == 0, n.class.leads(s.query.Class):
			found = higher(found, asGuess(n.learnedDisk(), sizing.OtherBuilds))
		}
	}
	if found.Builds == 0 {
		return sizing.Learned{}
	}
	return found
}

// ceiling is the lowest of the build's own kind and of branches, whose sizes it may have borrowed.
func (s *search) ceiling() (lowest quantity.Amounts) {
	for _, n := range s.classes() {
		if n.class.Kind == s.query.Class.Kind || n.class.Kind == Branch {
			lowest = LowerCeiling(lowest, n.ceiling.on(dayOf(s.Read)))
		}
	}
	return lowest
}
