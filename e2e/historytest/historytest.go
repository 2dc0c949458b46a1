// Package historytest makes up histories, for tests, benchmarks and pictures of the report.
package historytest

import (
	"context"
	"errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
)

// Store stands in for a store.Store. What it gives has been through the stored format.
type Store struct {
	Pipelines  []*history.Pipeline
	Unreadable []store.Unreadable
	// Err, if set, fails every call.
	Err error
}

// Add takes in stages.
func (s *Store) Add(stages ...history.Stage) *Store {
	for _, stage := range stages {
		p := s.find(stage.Key)
		if p == nil {
			p = history.New(stage.Key)
			s.Pipelines = append(s.Pipelines, p)
		}
		p.Add(stage)
	}
	return s
}

// Each visits every history.
func (s *Store) Each(_ context.Context, visit func(*history.Pipeline)) ([]store.Unreadable, error) {
	if s.Err != nil {
		return nil, s.Err
	}
	for _, p := range s.Pipelines {
		read, err := stored(p)
		if err != nil {
			return nil, err
		}
		visit(read)
	}
	return append([]store.Unreadable(nil), s.Unreadable...), nil
}

// Read gives one history, or nil.
func (s *Store) Read(_ context.Context, key history.Key) (*history.Pipeline, error) {
	if p := s.find(key); p != nil && s.Err == nil {
		return stored(p)
	}
	return nil, s.Err
}

func (s *Store) find(key history.Key) *history.Pipeline {
	for _, p := range s.Pipelines {
		if p.Key == key.Stored() {
			return p
		}
	}
	return nil
}

func stored(p *history.Pipeline) (*history.Pipeline, error) {
	parts := p.Encode(history.MaxRoom())
	read := history.New(p.Key)
	read.Link = p.Link
	return read, errors.Join(read.DecodeNeeds(history.Format, parts), read.DecodeUsage(history.Format, parts[history.Usage]))
}
