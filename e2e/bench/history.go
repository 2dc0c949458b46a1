package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/historytest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
)

var storedPipelines = flag.Int("pipelines", 10_000, "the largest number of histories that the scenario history stores")

// history stores no histories, then a tenth of them, and then all, each as large as 8 steps make it.
func (b *bench) history(r runner) {
	b.command("history", "forget", "--all", "--yes") // what earlier scenarios have left
	full := historytest.Full(history.Key{}, time.Now())
	keyOf := func(i int) history.Key {
		return history.KeyOf(fmt.Sprintf("team-%d/repository-%d", i%60, i), "", "", "")
	}
	objects, stored := b.h.Core.ConfigMaps(b.h.Namespace), 0
	defer func() {
		b.must(forEach(0, stored, func(i int) error {
			return objects.Delete(context.Background(), store.Name(keyOf(i)), metav1.DeleteOptions{})
		}))
	}()
	for _, count := range []int{0, *storedPipelines / 10, *storedPipelines} {
		b.must(forEach(stored, count, func(i int) error {
			p := *full
			p.Key = keyOf(i)
			_, err := objects.Create(context.Background(), store.Object(&p), metav1.CreateOptions{})
			return err
		}))
		stored = count
		b.withHistories(r, count)
	}
}

func forEach(from, to int, request func(int) error) error {
	var requests errgroup.Group
	requests.SetLimit(8)
	for i := from; i < to; i++ {
		requests.Go(func() error { return request(i) })
	}
	return requests.Wait()
}

func (b *bench) withHistories(r runner, count int) {
	add := func(label, unit string, value float64) {
		b.results.add(figure{label: fmt.Sprintf("with %d histories: %s", count, label), unit: unit}, r.column, value)
	}
	b.h.Kubeconfig(r.role) // so that making the account is not timed
	began := time.Now()
	daemon := b.daemon(r, 1, "DRONE_DEBUG=true")
	add("the daemon is healthy", "s", time.Since(began).Seconds())
	daemon.WaitOutput(`"read the history" pipelines=` + fmt.Sprint(count))
	add("it has read them", "s", time.Since(began).Seconds())
	add("its resident memory", "MiB", float64(b.stat(daemon).ResidentMemory())/(1<<20))
	daemon.Stop()
	for _, command := range [][]string{{"history", "show"}, {"report"}} {
		began = time.Now()
		b.command(command...)
		add(fmt.Sprintf("`%s` answers", command[0]), "s", time.Since(began).Seconds())
	}
}

func (b *bench) command(args ...string) {
	if process := b.h.Start(args...); process.Wait() != 0 {
		b.t.Fatalf("%s failed: %s", args, process.Output())
	}
}
