package admission

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"
)

// arrive takes a stage of a capped repository. The channel gets the end of its wait.
func arrive(ctx context.Context, c *Control, stage int64, repo string, limit int) (*Ticket, chan error) {
	ticket, done := c.Take(stage, stage), make(chan error, 1)
	ticket.SetRepo(repo, true)
	go func() { done <- ticket.AwaitRepo(ctx, limit, func(int) {}) }()
	synctest.Wait()
	return ticket, done
}

func expect(t *testing.T, what string, holds bool) {
	t.Helper()
	if !holds {
		t.Errorf("expected that %s", what)
	}
}

func hasRoom(c *Control) bool {
	fits, _ := c.Room()
	return fits
}

func TestACappedStageBlocksNoOtherRepositoryAndGetsTheNextPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(2, 10, clock.RealClock{}, nil)
		first, _ := arrive(t.Context(), c, 1, "a/a", 1)
		_, second := arrive(t.Context(), c, 2, "a/a", 1)
		expect(t, "the second waits, and leaves room", len(second) == 0 && hasRoom(c))
		_, other := arrive(t.Context(), c, 3, "b/b", 1)
		expect(t, "another repository's stage runs, and fills the runner", len(other) == 1 && !hasRoom(c))
		first.Free()
		synctest.Wait()
		expect(t, "the second has the first's place", len(second) == 1 && !hasRoom(c))
	})
}

func TestACancelledStageDoesNotRunAndLetsTheNextOneMoveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(5, 10, clock.RealClock{}, nil)
		ctx, cancel := context.WithCancel(t.Context())
		first, _ := arrive(t.Context(), c, 1, "a/a", 1)
		second, cancelled := arrive(ctx, c, 2, "a/a", 1)
		_, third := arrive(t.Context(), c, 3, "a/a", 1)
		cancel()
		expect(t, "the wait ends with an error", errors.Is(<-cancelled, context.Canceled))
		second.Free()
		synctest.Wait()
		expect(t, "the third still waits", len(third) == 0)
		first.Free()
		expect(t, "the third runs", <-third == nil)
	})
}

func TestAStageThatCannotBeReadHoldsOthersUpOnlyForAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(5, 10, clock.RealClock{}, nil)
		c.Take(1, 1)
		_, roomy := arrive(t.Context(), c, 2, "b/b", 2)
		_, tight := arrive(t.Context(), c, 3, "a/a", 1)
		expect(t, "only the stage that could be passing it waits", len(roomy) == 1 && len(tight) == 0)
		time.Sleep(readWithin)
		synctest.Wait()
		expect(t, "that one goes on", len(tight) == 1)
	})
}

func TestCapsAndOrderHoldForRandomArrivals(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			capacity := 1 + random.IntN(5)
			c := New(capacity, random.IntN(10), clock.RealClock{}, nil)
			var (
				stages  sync.WaitGroup
				mu      sync.Mutex
				running [3]int
				began   []int64 // the stages of the repository whose cap is 1
			)
			count := func(repo int, stage int64, change int) {
				mu.Lock()
				defer mu.Unlock()
				running[repo] += change
				expect(t, fmt.Sprint("seed ", seed, " keeps the cap and the capacity"), running[repo] <= repo+1 && running[0]+running[1]+running[2] <= capacity)
				if repo == 0 && change > 0 {
					began = append(began, stage)
				}
			}
			for stage := range int64(30) {
				for !hasRoom(c) {
					time.Sleep(time.Second)
					synctest.Wait()
				}
				ticket, repo := c.Take(stage, stage), random.IntN(len(running))
				reading, working := time.Duration(random.Int64N(int64(readWithin))), time.Duration(random.Int64N(int64(20*time.Second)))
				stages.Go(func() {
					defer ticket.Free()
					time.Sleep(reading)
					ticket.SetRepo(fmt.Sprint(repo), true)
					expect(t, "the wait ends", ticket.AwaitRepo(t.Context(), repo+1, func(int) {}) == nil)
					count(repo, stage, 1)
					time.Sleep(working)
					count(repo, stage, -1)
				})
			}
			stages.Wait()
			expect(t, fmt.Sprint("seed ", seed, " keeps the order: ", began), slices.IsSorted(began))
		})
	}
}
