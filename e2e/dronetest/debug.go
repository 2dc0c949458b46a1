package dronetest

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/drone/drone-go/drone"
)

// Debug does what the button does: it starts a new build of the same commit, as a debug build.
func (b *Build) Debug() *Build {
	s := b.server
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	number, err := s.backend.debug(b.Number)
	s.must("restart the build", err)
	again := &Build{Number: number, server: s}
	s.builds = append(s.builds, again)
	return again
}

func (g *realServer) debug(number int64) (int64, error) {
	var build drone.Build
	err := g.call(http.MethodPost, fmt.Sprintf("%s/builds/%d?debug=true", repoAPI, number), nil, &build)
	return build.Number, err
}

func (s *simulation) debug(number int64) (again int64, err error) {
	var refusal error
	err = s.ask(func() {
		build, file := *s.builds[number-1], s.files[number-1]
		s.repo.Counter++
		again = s.repo.Counter
		build.ID, build.Number, build.Parent, build.Trigger, build.Debug = again, again, number, Owner, true
		build.Status, build.Started, build.Finished, build.Created, build.Updated, build.Version = drone.StatusPending, 0, 0, now(), now(), 1
		s.builds, s.files = append(s.builds, &build), append(s.files, file)
		var stages []*drone.Stage
		stages, refusal = readStages(file)
		s.addStages(&build, stages)
	})
	return again, errors.Join(err, refusal)
}
