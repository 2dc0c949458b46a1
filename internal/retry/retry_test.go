package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

var errBusy, errRefused = errors.New("busy"), errors.New("refused")

func isBusy(err error) bool {
	return errors.Is(err, errBusy) || errors.Is(err, context.DeadlineExceeded)
}

func TestARefusalEndsTheTriesAndPausesStopGrowing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries []time.Time
		err := Do(t.Context(), Backoff(time.Second, 4*time.Second), isBusy, func(context.Context) error {
			tries = append(tries, time.Now())
			if len(tries) < 7 {
				return errBusy
			}
			return errRefused
		})
		if !errors.Is(err, errRefused) {
			t.Fatalf("got %v", err)
		}
		for i, least := range []float64{1, 2, 4, 4, 4, 4} {
			if pause := tries[i+1].Sub(tries[i]); pause.Seconds() < least || pause.Seconds() > least*1.2 {
				t.Errorf("pause %d is %s, want %g s and at most a fifth more", i+1, pause, least)
			}
		}
	})
}

func TestTheEndOfTheContextDoesNotHideTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		first := true
		err := Do(ctx, Backoff(time.Second, time.Second), isBusy, func(ctx context.Context) error {
			if first {
				first = false
				return errBusy
			}
			<-ctx.Done()
			return ctx.Err()
		})
		if !errors.Is(err, errBusy) {
			t.Errorf("got %v", err)
		}
	})
}
