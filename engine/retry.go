package engine

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/backoff"
)

// passing reports whether a request may succeed if it is simply made again.
func passing(err error) bool {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) {
		return err != nil
	}
	code := answer.Status().Code
	if apierrors.IsRequestEntityTooLargeError(err) {
		return false
	}
	return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
}

var requestInError = regexp.MustCompile(`\w+ "https?://[^"]*": `)

// withoutURL drops from an error the address of the runner's request, or of the
// API server's to a node, where it would crowd out the cause.
func withoutURL(err error) string { return requestInError.ReplaceAllString(err.Error(), "") }

// newBackoff stays short, because a build must end within seconds of the API server's return.
func newBackoff() *backoff.Backoff { return backoff.New(25*time.Millisecond, time.Second) }

// persist makes a request until it gets an answer that again does not accept,
// or ctx ends. It returns the last error.
func persist(ctx context.Context, again func(error) bool, request func(context.Context) error) error {
	var last error
	for pause := newBackoff(); ; {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		err := request(attempt)
		cancel()
		if err == nil || !again(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !pause.Wait(ctx) {
			return last
		}
	}
}
