package dronetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/drone/drone-go/drone"
)

const (
	tokenHeader = "X-Drone-Token"
	longPoll    = 30 * time.Second
)

// The real server's words, which reach a runner's log.
var (
	errStale     = errors.New("Optimistic Lock Error") //nolint:staticcheck // as the server spells it
	errNoRows    = errors.New("sql: no rows in result set")
	errNoStream  = errors.New("stream: not found")
	errStepTwice = errors.New("UNIQUE constraint failed: steps.step_stage_id, steps.step_number")
	errLogTwice  = errors.New("UNIQUE constraint failed: logs.log_id")
)

// rpc is a call, with the ID from its path. Its handler holds the simulation's lock.
type rpc struct {
	*http.Request
	id   int64
	body []byte
}

func (s *simulation) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(method, path string, handle func(rpc) (any, error)) {
		mux.HandleFunc(method+" /rpc/v2"+path, func(w http.ResponseWriter, r *http.Request) {
			status, answer := s.answer(r, handle)
			w.WriteHeader(status)
			w.Write(answer)
		})
	}
	route(http.MethodPost, "/ping", func(rpc) (any, error) { return nil, nil })
	route(http.MethodPost, "/stage", withBody(s.poll))
	route(http.MethodPost, "/stage/{id}", s.accept)
	route(http.MethodGet, "/stage/{id}", s.detail)
	route(http.MethodPut, "/stage/{id}", withBody(s.reportStage))
	route(http.MethodPut, "/step/{id}", withBody(s.reportStep))
	route(http.MethodPost, "/build/{id}/watch", s.watch)
	route(http.MethodPost, "/step/{id}/logs/batch", withBody(s.batch))
	route(http.MethodPost, "/step/{id}/logs/upload", withBody(s.upload))
	route(http.MethodPost, "/step/{id}/card", withBody(s.uploadCard))
	mux.HandleFunc("GET "+repoAPI+"/builds/{number}", s.showToGuest)
	return mux
}

// showToGuest takes the RPC secret for nothing.
func (s *simulation) showToGuest(w http.ResponseWriter, r *http.Request) {
	number, _ := strconv.ParseInt(r.PathValue("number"), 10, 64)
	s.mu.Lock()
	public, exists := s.repo.Visibility == "public", byID(s.builds, number) != nil
	s.mu.Unlock()
	switch {
	case !public:
		w.WriteHeader(http.StatusUnauthorized)
	case !exists:
		w.WriteHeader(http.StatusNotFound)
	default:
		build, _ := s.show(number)
		_ = json.NewEncoder(w).Encode(build) // the guest has gone
	}
}

func withBody[B any](handle func(rpc, B) (any, error)) func(rpc) (any, error) {
	return func(call rpc) (any, error) {
		var body B
		if err := json.Unmarshal(call.body, &body); err != nil {
			return nil, err
		}
		return handle(call, body)
	}
}

func (s *simulation) answer(r *http.Request, handle func(rpc) (any, error)) (status int, answer []byte) {
	if r.Header.Get(tokenHeader) != s.site.secret {
		return http.StatusUnauthorized, nil
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return http.StatusInternalServerError, []byte(err.Error())
	}
	id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64)
	s.mu.Lock()
	defer s.mu.Unlock()
	result, err := handle(rpc{Request: r, id: id, body: body})
	if err == nil && result != nil {
		answer, err = json.Marshal(result)
	}
	switch {
	case err == nil:
		return http.StatusOK, answer
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return http.StatusNoContent, nil
	case errors.Is(err, errStale):
		return http.StatusConflict, []byte(err.Error())
	}
	return http.StatusInternalServerError, []byte(err.Error())
}

func (s *simulation) detail(call rpc) (any, error) {
	stage := byID(s.stages, call.id)
	if stage == nil {
		return nil, errNoRows
	}
	if s.site.extension.broken.Load() {
		stage.Status, stage.Error, stage.Stopped = drone.StatusError, ExtensionFault, now()
		stage.Version++
		return nil, errors.Join(errors.New(ExtensionFault), s.tearDown(s.builds[stage.BuildID-1], new(*stage)))
	}
	type file struct {
		Data []byte `json:"data"`
	}
	var secrets []drone.Secret
	for name, value := range s.secrets {
		secrets = append(secrets, drone.Secret{Name: name, Data: value})
	}
	return struct {
		Repo    drone.Repo     `json:"repository"`
		Build   *drone.Build   `json:"build"`
		Stage   *drone.Stage   `json:"stage"`
		Config  file           `json:"config"`
		Secrets []drone.Secret `json:"secrets"`
		Netrc   drone.Netrc    `json:"netrc"`
		System  drone.System   `json:"system"`
	}{
		s.repo, s.withStages(stage.BuildID), stage, file{[]byte(s.files[stage.BuildID-1])}, secrets, s.site.credentials.issue(),
		drone.System{Proto: "http", Host: call.Host, Link: "http://" + call.Host, Version: "2.28.2"},
	}, nil
}

func (s *simulation) reportStep(_ rpc, step drone.Step) (any, error) {
	if underway(step.Status) {
		s.streams[step.ID] = true
		return &step, s.updateStep(&step)
	}
	delete(s.streams, step.ID)
	if err := s.updateStep(&step); err != nil {
		// The real server wraps this error, and so no longer knows it for a conflict.
		return nil, fmt.Errorf("1 error occurred:\n\t* %s", err.Error())
	}
	return &step, nil
}

func (s *simulation) batch(call rpc, lines []*drone.Line) (any, error) {
	if len(lines) > 0 && !s.streams[call.id] {
		return nil, errNoStream
	}
	return nil, nil
}

func (s *simulation) upload(call rpc, lines []*drone.Line) (any, error) {
	if s.logs[call.id] != nil {
		return nil, errLogTwice
	}
	s.logs[call.id] = append([]*drone.Line{}, lines...)
	return nil, nil
}

// uploadCard keeps the first card, and says nothing of a second, or of one that is too large.
func (s *simulation) uploadCard(call rpc, card drone.CardInput) (any, error) {
	if s.cards[call.id] == nil && s.database.takesCard(card.Data) {
		s.cards[call.id] = card.Data
	}
	return nil, nil
}
