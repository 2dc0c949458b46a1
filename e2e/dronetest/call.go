package dronetest

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/drone/drone-go/drone"
)

// Kind is a kind of call from a runner.
type Kind string

// The calls of the runner's protocol.
const (
	Ping       Kind = "ping"
	Poll       Kind = "poll" // asks for a stage
	Accept     Kind = "accept"
	Detail     Kind = "detail"
	BeginStage Kind = "begin stage" // reports a stage as pending or running
	EndStage   Kind = "end stage"   // the last report
	BeginStep  Kind = "begin step"  // reports a step as pending or running
	EndStep    Kind = "end step"
	Watch      Kind = "watch" // waits for a cancellation
	Batch      Kind = "batch" // live lines
	Upload     Kind = "upload"
	Card       Kind = "card"
	ShowBuild  Kind = "show build" // not of the protocol: the API of the server's web pages
	Other      Kind = "other"
)

// Call is one call from a runner.
type Call struct {
	Kind Kind
	// ID is that of the stage, step or build in the call's path.
	ID int64
	// Stage is the report of BeginStage and EndStage, and Step that of BeginStep and EndStep.
	Stage *drone.Stage
	Step  *drone.Step
	// Size is the length of the call's body.
	Size int
	// At is when the call came.
	At time.Time
	// Status is the answer's, or 0 while there is none. A long poll that ran out has 204.
	// A hook that sets it before the call keeps the call from the server.
	Status int

	dropped bool
}

// Drop makes the proxy cut the connection. Before a call, the server never
// hears of it; after, the runner never hears the answer.
func (c *Call) Drop() { c.dropped = true }

// A Hook runs in the proxy, and holds its call up until it returns.
type Hook func(*Call)

// Once makes a hook that acts on the first call only.
func Once(hook Hook) Hook {
	var done atomic.Bool
	return func(call *Call) {
		if !done.Swap(true) {
			hook(call)
		}
	}
}

// Line is a line of a live log, without its line end.
type Line struct {
	Number int
	Text   string
	// At is when the line reached the server.
	At time.Time
}

// Before runs a hook before each call of a kind reaches the server. Unless it is
// a long poll, the call then goes through even if the hook has killed the runner.
func (s *Server) Before(kind Kind, hook Hook) { s.proxy.addHook(moment{kind: kind}, hook) }

// BeforeAny is Before for calls of every kind.
func (s *Server) BeforeAny(hook Hook) { s.proxy.addHook(moment{}, hook) }

// After runs a hook when the server has answered a call, and the runner has not yet heard.
func (s *Server) After(kind Kind, hook Hook) { s.proxy.addHook(moment{kind: kind, after: true}, hook) }

// Calls returns the calls of a kind so far, those still open included.
func (s *Server) Calls(kind Kind) []Call { return s.proxy.history(kind) }

func readCall(r *http.Request, body []byte) Call {
	call := Call{Kind: Other, Size: len(body), At: time.Now()}
	if strings.HasPrefix(r.URL.Path, repoAPI+"/builds/") {
		call.Kind = ShowBuild
	}
	parts := strings.Split(strings.TrimPrefix(r.URL.Path, "/rpc/v2/"), "/")
	if len(parts) > 1 {
		call.ID, _ = strconv.ParseInt(parts[1], 10, 64)
		parts[1] = "ID"
	}
	switch route := r.Method + " " + strings.Join(parts, "/"); route {
	case "PUT stage/ID":
		call.Kind, call.Stage = EndStage, &drone.Stage{}
		if json.Unmarshal(body, call.Stage) == nil && underway(call.Stage.Status) {
			call.Kind = BeginStage
		}
	case "PUT step/ID":
		call.Kind, call.Step = EndStep, &drone.Step{}
		if json.Unmarshal(body, call.Step) == nil && underway(call.Step.Status) {
			call.Kind = BeginStep
		}
	default:
		if kind, known := plainRoutes[route]; known {
			call.Kind = kind
		}
	}
	return call
}

var plainRoutes = map[string]Kind{
	"POST ping":                Ping,
	"POST stage":               Poll,
	"POST stage/ID":            Accept,
	"GET stage/ID":             Detail,
	"POST build/ID/watch":      Watch,
	"POST step/ID/logs/batch":  Batch,
	"POST step/ID/logs/upload": Upload,
	"POST step/ID/card":        Card,
}
