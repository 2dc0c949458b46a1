package dronetest

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/drone/drone-go/drone"
)

type filter struct {
	Kind, Type, OS, Arch, Variant, Kernel string
	Labels                                map[string]string
}

func (f filter) matches(stage *drone.Stage) bool {
	return cmp.Or(f.Kind, "pipeline") == stage.Kind && cmp.Or(f.Type, "docker") == stage.Type && f.hasPlatformOf(stage) && maps.Equal(f.Labels, stage.Labels)
}

func (f filter) hasPlatformOf(stage *drone.Stage) bool {
	anyPlatform := f.OS+f.Arch+f.Variant+f.Kernel == ""
	return anyPlatform || f.OS == stage.OS && f.Arch == stage.Arch && cmp.Or(stage.Variant, f.Variant) == f.Variant && cmp.Or(stage.Kernel, f.Kernel) == f.Kernel
}

type poller struct {
	filter filter
	stage  drone.Stage
	served chan struct{}
}

func (s *simulation) poll(call rpc, filter filter) (any, error) {
	p := &poller{filter: filter, served: make(chan struct{})}
	s.pollers = append(s.pollers, p)
	s.dispatch()
	err := s.await(call.Context(), p.served)
	s.pollers = slices.DeleteFunc(s.pollers, func(other *poller) bool { return other == p })
	return p.stage, err
}

// dispatch offers each free stage to one poller. It runs only when a poll comes
// or a stage is queued, and offers a stage again and again until it is accepted.
func (s *simulation) dispatch() {
	for _, stage := range s.stages {
		if stage.Status != drone.StatusPending || stage.Machine != "" || !s.withinLimit(stage) {
			continue
		}
		if i := slices.IndexFunc(s.pollers, func(p *poller) bool { return p.filter.matches(stage) }); i >= 0 {
			s.pollers[i].stage = *stage
			close(s.pollers[i].served)
			s.pollers = slices.Delete(s.pollers, i, i+1)
		}
	}
}

func (s *simulation) withinLimit(stage *drone.Stage) bool {
	ahead := 0
	for _, other := range s.stages {
		if other.Name == stage.Name && underway(other.Status) && (other.ID < stage.ID || other.Status == drone.StatusRunning) {
			ahead++
		}
	}
	return stage.Limit == 0 || ahead < stage.Limit
}

// accept does not look at the stage's status, so it revives one that was cancelled.
func (s *simulation) accept(call rpc) (any, error) {
	stage := byID(s.stages, call.id)
	if stage == nil {
		return nil, errNoRows
	}
	if stage.Machine != "" {
		return nil, errStale
	}
	machine := call.URL.Query().Get("machine")
	if err := s.database.refusal(stageColumns(&drone.Stage{Machine: machine})); err != nil {
		return nil, err
	}
	stage.Machine, stage.Status, stage.Updated = machine, drone.StatusPending, now()
	stage.Version++
	return stage, nil
}

// watch hears only of a cancellation that comes while it waits.
func (s *simulation) watch(call rpc) (any, error) {
	if s.watchers[call.id] == nil {
		s.watchers[call.id] = make(chan struct{})
	}
	return nil, s.await(call.Context(), s.watchers[call.id])
}

func (s *simulation) tellWatchers(build int64) {
	if cancelled := s.watchers[build]; cancelled != nil {
		close(cancelled)
		delete(s.watchers, build)
	}
}

// await lets go of the lock for the length of a long poll.
func (s *simulation) await(ctx context.Context, event <-chan struct{}) error {
	s.mu.Unlock()
	defer s.mu.Lock()
	ctx, cancel := context.WithTimeout(ctx, longPoll)
	defer cancel()
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
