package dronetest

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/drone/drone-go/drone"
)

// simulation is the Drone server in memory, quirks included. A record's ID is
// its index plus one. Stored stages hold no steps, and stored builds no stages.
type simulation struct {
	site     site
	database Database

	mu      sync.Mutex
	halt    func() // nil while stopped
	repo    drone.Repo
	secrets map[string]string
	builds  []*drone.Build
	files   []string // of each build
	stages  []*drone.Stage
	steps   []*drone.Step
	logs    map[int64][]*drone.Line
	cards   map[int64][]byte

	// A restart loses these.
	streams  map[int64]bool // by step
	pollers  []*poller
	watchers map[int64]chan struct{} // by build
}

var (
	errStopped    = errors.New("the Drone server is stopped")
	errNoPipeline = errors.New("no pipeline matches a push to main")
)

func newSimulation(site site, database Database) *simulation {
	link := site.gitURL + "/" + Slug
	return &simulation{
		site: site, database: database,
		repo: drone.Repo{
			ID: 1, UID: "1", UserID: 1, Namespace: Owner, Name: Name, Slug: Slug, Link: link, HTTPURL: link + ".git",
			Branch: "main", Private: true, Visibility: "private", Active: true, Config: pipelineFile,
		},
		secrets: map[string]string{},
		logs:    map[int64][]*drone.Line{},
		cards:   map[int64][]byte{},
	}
}

func (s *simulation) start() (address string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams, s.pollers, s.watchers = map[int64]bool{}, nil, map[int64]chan struct{}{}
	address, s.halt, err = serve(s.site.network, "127.0.0.1:0", s.routes())
	return address, err
}

func (s *simulation) stop() {
	s.mu.Lock()
	halt := s.halt
	s.halt = nil
	s.mu.Unlock()
	if halt != nil {
		halt()
	}
}

// ask runs a user's request.
func (s *simulation) ask(request func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.halt == nil {
		return errStopped
	}
	request()
	return nil
}

func (s *simulation) push(p push) (number int64, err error) {
	stages, refusal := readStages(p.files[pipelineFile])
	if refusal == nil && len(stages) == 0 {
		return 0, errNoPipeline
	}
	err = s.ask(func() {
		s.repo.Trusted, s.repo.Timeout = p.trusted, p.minutes
		s.repo.Visibility = p.visibility
		maps.Copy(s.secrets, p.secrets)
		build := s.addBuild(p)
		if refusal != nil {
			build.Status, build.Error, build.Finished = drone.StatusError, refusal.Error(), now()
		}
		s.addStages(build, stages)
		number = build.Number
	})
	return number, err
}

func (s *simulation) addStages(build *drone.Build, stages []*drone.Stage) {
	for _, stage := range stages {
		stage.ID, stage.BuildID, stage.Version = int64(len(s.stages)+1), build.ID, 1
		stage.Created, stage.Updated = now(), now()
		s.stages = append(s.stages, stage)
	}
	s.dispatch()
}

func (s *simulation) addBuild(p push) *drone.Build {
	s.repo.Counter++
	build := &drone.Build{
		ID: s.repo.Counter, Number: s.repo.Counter, RepoID: s.repo.ID, Status: drone.StatusPending,
		Trigger: "@hook", Event: drone.EventPush, Ref: p.ref(), Source: "main", Target: "main",
		Message: p.message, Before: p.before, After: p.after,
		Author: Owner, AuthorName: Owner, AuthorEmail: authorEmail, Sender: Owner,
		Created: now(), Updated: now(), Version: 1,
	}
	if p.tag != "" {
		build.Event, build.Action, build.Source, build.Target = drone.EventTag, "create", "", ""
	}
	if p.pull.from != "" {
		build.Event, build.Action, build.Title = drone.EventPullRequest, "opened", p.message
		build.Ref, build.Fork, build.Source, build.Target = p.pull.ref(), p.pull.from, pullSource, pullTarget
	}
	s.builds, s.files = append(s.builds, build), append(s.files, p.files[pipelineFile])
	return build
}

func (s *simulation) show(number int64) (build *drone.Build, err error) {
	err = s.ask(func() {
		build = s.withStages(number)
		for _, stage := range build.Stages {
			stage.Steps = copies(s.stepsOf(stage.ID))
		}
	})
	return build, err
}

func (s *simulation) cancel(number int64) error {
	return s.ask(func() { s.beginCancel(number)() })
}

// beginCancel ends a build, and lists its stages and steps. The rest ends those that nobody has reported since.
func (s *simulation) beginCancel(number int64) (rest func()) {
	if build := s.builds[number-1]; underway(build.Status) {
		finishBuild(build, drone.StatusKilled)
		s.tellWatchers(build.ID)
	}
	stages := copies(s.stagesOf(number))
	for _, stage := range stages {
		stage.Steps = copies(s.stepsOf(stage.ID))
	}
	return func() {
		for _, listed := range stages {
			if !unfinished(listed.Status) {
				continue
			}
			if stage := byID(s.stages, listed.ID); stage.Version == listed.Version {
				cutShort(&stage.Status, &stage.Started, &stage.Stopped, &stage.Version)
			}
			s.cancelSteps(listed.Steps)
		}
	}
}

func (s *simulation) cancelSteps(steps []*drone.Step) {
	for _, listed := range steps {
		if step := byID(s.steps, listed.ID); unfinished(step.Status) && step.Version == listed.Version {
			cutShort(&step.Status, &step.Started, &step.Stopped, &step.Version)
			step.ExitCode = 130
		}
	}
}

// cutShort is what a cancellation does to a stage or a step.
func cutShort(status *string, started, stopped, version *int64) {
	*status, *stopped, *version = drone.StatusKilled, now(), *version+1
	if *started == 0 {
		*status, *started = drone.StatusSkipped, now()
	}
}

func (s *simulation) log(ref stepRef) (lines []*drone.Line, err error) {
	err = s.ask(func() { lines = s.logs[ref.id] })
	return lines, err
}

func (s *simulation) card(ref stepRef) (card []byte, err error) {
	err = s.ask(func() { card = s.cards[ref.id] })
	return card, err
}

// withStages returns a copy of a build, with copies of its stages.
func (s *simulation) withStages(id int64) *drone.Build {
	build := *s.builds[id-1]
	build.Stages = copies(s.stagesOf(id))
	return &build
}

func (s *simulation) stagesOf(build int64) []*drone.Stage {
	return slices.DeleteFunc(slices.Clone(s.stages), func(stage *drone.Stage) bool { return stage.BuildID != build })
}

func (s *simulation) stepsOf(stage int64) []*drone.Step {
	return slices.DeleteFunc(slices.Clone(s.steps), func(step *drone.Step) bool { return step.StageID != stage })
}

func copies[R any](records []*R) (result []*R) {
	for _, record := range records {
		result = append(result, new(*record))
	}
	return result
}

// byID returns nil if there is no such record.
func byID[R any](records []*R, id int64) *R {
	if id < 1 || id > int64(len(records)) {
		return nil
	}
	return records[id-1]
}

func now() int64 { return time.Now().Unix() }
