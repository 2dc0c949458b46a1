package historytest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

var (
	owners = strings.Fields("payments search mobile data checkout identity catalog billing ads maps media platform risk support growth logistics pricing storage messaging web")
	repos  = strings.Fields("api frontend worker gateway importer")
	// A pipeline with a request in no step has this much in each.
	unwritten = Size(100, 64)
)

// job is a step's habits. Its need is negative if it is not measured.
type job struct {
	name, image   string
	elapsed       time.Duration
	need, written quantity.Amounts
	limit         int64
}

func usualJobs() []job {
	return []job{
		{name: "clone", image: "drone/git", elapsed: 6 * time.Second, need: Size(-1, -1)},
		{name: "install", image: "node", elapsed: 50 * time.Second, need: Size(400, 350)},
		{name: "lint", image: "node", elapsed: 70 * time.Second, need: Size(700, 500)},
		{name: "build", image: "node", elapsed: 3 * time.Minute, need: Size(1400, 1200)},
		{name: "test", image: "node", elapsed: 6 * time.Minute, need: Size(900, 1500)},
		{name: "publish", image: "plugins/s3", elapsed: 40 * time.Second, need: Size(-1, -1), written: Size(250, 256)},
	}
}

// Teams gives the same made-up history for the same arguments. Some teams write no requests, some
// good ones, and some far too much. A few steps grow until they are killed at their limit.
func Teams(count, days int, now time.Time) *Store {
	random, s := rand.New(rand.NewPCG(1, 2)), &Store{}
	for i := range count {
		owner := owners[i%len(owners)]
		if i >= len(owners) {
			owner += "-" + []string{"tools", "labs", fmt.Sprint(i / len(owners))}[min(i/len(owners)-1, 2)]
		}
		generosity := []float64{4, 1.3, 2.5, 1.4, 1.3, 3, 1.5, 2, 1.3, 1.6, 1.3, 0}[i%12]
		for _, repo := range repos[:2+random.IntN(len(repos)-1)] {
			t := team{random: random, jobs: jobsOf(random, generosity), history: history.New(history.Key{Repo: owner + "/" + repo, Pipeline: "default", Platform: "linux/amd64"})}
			builds := int(float64(days) * (2 + 90/float64(i+3)) * (0.5 + random.Float64()))
			for n := 1; n <= builds; n++ {
				age := float64(builds-n) / float64(builds)
				t.build(int64(n), now.Add(-time.Duration(age*float64(days)*24)*time.Hour), 1-age*float64(days)/100)
			}
			s.Pipelines = append(s.Pipelines, t.history)
		}
	}
	return s
}

func jobsOf(random *rand.Rand, generosity float64) []job {
	jobs := usualJobs()
	for i := range jobs {
		j := &jobs[i]
		if j.need.CPU < 0 {
			continue
		}
		j.need = scaled(j.need, 0.4+random.Float64(), 0.4+random.Float64())
		asked := scaled(j.need, generosity, generosity)
		j.written = quantity.Amounts{CPU: (asked.CPU + 249) / 250 * 250, Memory: (asked.Memory + 256*quantity.MiB - 1) / (256 * quantity.MiB) * 256 * quantity.MiB}
		if j.name == "install" && random.IntN(4) == 0 {
			j.written = quantity.Amounts{}
		}
		if j.name == "test" && generosity == 1.3 && random.IntN(6) == 0 {
			j.limit, j.need.Memory = j.written.Memory, j.written.Memory*9/10
		}
	}
	return jobs
}

func scaled(a quantity.Amounts, cpu, memory float64) quantity.Amounts {
	return quantity.Amounts{CPU: int64(math.Round(float64(a.CPU) * cpu)), Memory: int64(math.Round(float64(a.Memory) * memory))}
}

type team struct {
	random  *rand.Rand
	jobs    []job
	history *history.Pipeline
}

func (t team) noise() float64 { return 0.85 + 0.3*t.random.Float64() }

func (t team) build(number int64, ended time.Time, growth float64) {
	var steps []history.Step
	for _, j := range t.jobs {
		step := t.run(j, growth)
		steps = append(steps, step)
		if step.Reason != history.Passed {
			break
		}
	}
	stage := Stage(t.history.Repo, ended, steps...)
	learned := func(s history.Step) quantity.Amounts { return t.history.Step(s.Name, s.Image).Request.Or(unwritten) }
	stage.Build, stage.IfPeak, stage.IfUnwritten = number, heldAtPeak(steps), held(steps, learned)
	stage.IfApplied = held(steps, func(s history.Step) quantity.Amounts { return s.Written.Or(learned(s)) })
	stage.Spent[timeline.Node], stage.Spent[timeline.Image] = time.Duration(number%7*int64(len(stage.Repo)))*3*time.Second, 25*time.Second
	t.history.Add(stage)
}

func (t team) run(j job, growth float64) history.Step {
	step := Step(j.name, time.Duration(float64(j.elapsed)*t.noise()), j.written.Or(unwritten), scaled(j.need, t.noise(), t.noise()*growth))
	step.Image, step.Clone, step.Written, step.Limit.Memory = j.image, j.name == "clone", j.written, j.limit
	switch luck := t.random.IntN(2000); {
	case j.limit > 0 && step.Memory > j.limit:
		return Killed(step, j.limit)
	case luck < 22:
		step.Reason = string(failure.StepFailed)
	case luck < 24:
		step.Reason = string(failure.ImagePull)
	case luck < 25:
		step.Reason = string(failure.Preempted)
	}
	if step.Reason != history.Passed {
		step.Quality = need.CutShort
	}
	return step
}
