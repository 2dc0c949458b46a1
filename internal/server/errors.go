package server

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// Error is a request that did not succeed.
type Error struct {
	// Status is 0 if no answer came.
	Status int
	Words  string
	server string
}

func (e *Error) Error() string {
	switch e.Status {
	case 0:
		return fmt.Sprintf("cannot reach the Drone server at %s: %s. Check DRONE_RPC_PROTO and DRONE_RPC_HOST", e.server, e.Words)
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Sprintf("the Drone server at %s refuses this runner (%d). Give DRONE_RPC_SECRET the value that it has on the server", e.server, e.Status)
	}
	if e.Status >= http.StatusMultipleChoices && e.Status <= http.StatusNotFound && e.Status != http.StatusBadRequest {
		return fmt.Sprintf("%s does not answer as a Drone server does (%d). Check DRONE_RPC_PROTO and DRONE_RPC_HOST", e.server, e.Status)
	}
	return fmt.Sprintf("the Drone server answered %d: %s", e.Status, e.Words)
}

func answerOf(err error) *Error {
	if answer, ok := errors.AsType[*Error](err); ok {
		return answer
	}
	return &Error{Status: -1}
}

// isAway reports whether the server is down, or the proxy before it has nowhere to send.
func isAway(err error) bool {
	status := answerOf(err).Status
	return status == 0 || status > http.StatusNotImplemented || status == http.StatusTooManyRequests || status == http.StatusNotFound || ranOut(err)
}

// ranOut reports whether a long poll has ended with nothing to say.
func ranOut(err error) bool { return answerOf(err).Status == http.StatusNoContent }

// isStale reports whether a report had an old version. For a finished step the server says so with a 500.
func isStale(err error) bool {
	return answerOf(err).Status == http.StatusConflict || strings.Contains(answerOf(err).Words, "Optimistic Lock")
}

// IsGone reports whether the server no longer has a stage, its build or its repository.
func IsGone(err error) bool { return strings.Contains(answerOf(err).Words, "no rows in result set") }

func isDuplicate(err error) bool {
	words := strings.ToLower(answerOf(err).Words)
	return strings.Contains(words, "unique constraint") || strings.Contains(words, "duplicate")
}

// mayPass reports whether a request may succeed if it is simply made again.
func mayPass(err error) bool {
	return isAway(err) || answerOf(err).Status == http.StatusInternalServerError && !isStale(err) && !isDuplicate(err) && !IsGone(err)
}

// brief makes an answer, which may be a whole web page, fit in a message.
func brief(text string) string {
	const limit = 200
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

type refusedByGuard struct{ error }

func (e refusedByGuard) Unwrap() error { return e.error }
