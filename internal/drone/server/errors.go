package server

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// Error is a request that did not succeed.
type Error struct {
	// Status is 0 if no answer came.
	Status  int
	Message string
	server  string
}

func (e *Error) Error() string {
	switch e.Status {
	case 0:
		return fmt.Sprintf("cannot reach the Drone server at %s: %s. Check DRONE_RPC_PROTO and DRONE_RPC_HOST", e.server, e.Message)
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Sprintf("the Drone server at %s refuses this runner (%d). Give DRONE_RPC_SECRET the value that it has on the server", e.server, e.Status)
	}
	if e.Status >= http.StatusMultipleChoices && e.Status <= http.StatusNotFound && e.Status != http.StatusBadRequest {
		return fmt.Sprintf("%s does not answer as a Drone server does (%d). Check DRONE_RPC_PROTO and DRONE_RPC_HOST", e.server, e.Status)
	}
	return fmt.Sprintf("the Drone server answered %d: %s", e.Status, e.Message)
}

func answerOf(err error) *Error {
	if answer, ok := errors.AsType[*Error](err); ok {
		return answer
	}
	return &Error{Status: -1}
}

// isDown reports whether the server is down, or the proxy in front of it cannot reach it.
func isDown(err error) bool {
	switch status := answerOf(err).Status; status {
	case 0, http.StatusNoContent, http.StatusNotFound, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	default:
		return status > http.StatusNotImplemented
	}
}

// isEmptyPoll reports whether the server has ended a long poll with nothing to say.
func isEmptyPoll(err error) bool { return answerOf(err).Status == http.StatusNoContent }

// isStale reports whether a report had an old version. For a finished step the server says so with a 500.
func isStale(err error) bool {
	return answerOf(err).Status == http.StatusConflict || strings.Contains(answerOf(err).Message, "Optimistic Lock")
}

// IsGone reports whether the server no longer has a stage, its build or its repository.
func IsGone(err error) bool { return strings.Contains(answerOf(err).Message, "no rows in result set") }

func isDuplicate(err error) bool {
	message := strings.ToLower(answerOf(err).Message)
	return strings.Contains(message, "unique constraint") || strings.Contains(message, "duplicate")
}

// tooLargeMessage matches the errors of MySQL, its driver, SQLite and S3.
var tooLargeMessage = regexp.MustCompile(`(?i)max_?allowed_?packet|data too long|too ?large|too big`)

// isTooLarge reports whether a proxy or the server's database says that it refuses a request for its size.
func isTooLarge(err error) bool {
	answer := answerOf(err)
	return answer.Status == http.StatusRequestEntityTooLarge || answer.Status == http.StatusInternalServerError && tooLargeMessage.MatchString(answer.Message)
}

// isTransient reports whether a request may succeed if it is simply made again.
func isTransient(err error) bool {
	return isDown(err) || answerOf(err).Status == http.StatusInternalServerError && !isStale(err) && !isDuplicate(err) && !IsGone(err) && !isTooLarge(err) && !isRefusedText(err)
}

// brief makes an answer, which may be a whole web page, fit in a message.
func brief(text string) string {
	const limit = 200
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

type refusedByGuard struct{ error }

func (e refusedByGuard) Unwrap() error { return e.error }

func isRefusedByGuard(err error) bool { return errors.As(err, new(refusedByGuard)) }
