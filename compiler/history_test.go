package compiler_test

import (
	"testing"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// spy keeps the queries, and proposes 600MiB for each step, or 900MiB if the cache is cold.
type spy struct {
	queries []history.Query
	ceiling quantity.Amounts
}

func (s *spy) Propose(q history.Query) history.Proposal {
	s.queries = append(s.queries, q)
	learned := sizing.Learned{Request: quantity.Amounts{Memory: 600 * quantity.MiB}, Builds: 1}
	if q.Class.ColdCache {
		learned.Request.Memory = 900 * quantity.MiB
	}
	proposal := history.Proposal{Ceiling: s.ceiling}
	for range q.Steps {
		proposal.Steps = append(proposal.Steps, learned)
	}
	return proposal
}

func queryOf(t *testing.T, in compiler.Input) history.Query {
	t.Helper()
	asked := &spy{}
	in.History, in.Learn = asked, sizing.Apply
	compile(t, in)
	equal(t, "queries", len(asked.queries), 1)
	return asked.queries[0]
}

func TestABuildAsksAndTeachesTheHistoryOfItsKind(t *testing.T) {
	const own, pull = "octocat/Hello.World", "refs/pull/1/head"
	for name, c := range map[string]struct {
		build  drone.Build
		policy string
		want   history.Kind
	}{
		"a push":             {drone.Build{Event: "push"}, "", history.Branch},
		"a cron job":         {drone.Build{Event: "cron"}, "", history.Branch},
		"a tag":              {drone.Build{Event: "tag"}, "", history.Tag},
		"a promotion":        {drone.Build{Event: "promote"}, "", history.Deployment},
		"a rollback":         {drone.Build{Event: "rollback"}, "", history.Deployment},
		"a pull request":     {drone.Build{Event: "pull_request", Ref: pull, Fork: own}, "", history.PullRequest},
		"a fork":             {drone.Build{Event: "pull_request", Ref: pull, Fork: "mallory/hello"}, "", history.Fork},
		"a fork's promotion": {drone.Build{Event: "promote", Ref: pull, Fork: "mallory/hello"}, "", history.Fork},
		"a trusted fork":     {drone.Build{Event: "pull_request", Ref: pull, Fork: "mallory/hello"}, "trust_forks: true", history.PullRequest},
	} {
		in := input(t, oneStep)
		in.Build = &c.build
		setPolicy(t, in, c.policy)
		equal(t, name, []history.Kind{queryOf(t, in).Class.Kind, in.Identify(history.Stage{}).Class.Kind}, []history.Kind{c.want, c.want})
	}
}

func TestAStepIsRecognisedByWhatItDoesAndNeverByASecretsValue(t *testing.T) {
	in := input(t, `
clone: {disable: true}
steps:
- {name: a, image: "golang:1", commands: [go test]}
- {name: b, image: "golang:2", commands: [go test]}
- {name: c, image: golang, commands: [go vet]}
- {name: d, image: plugins/s3, settings: {bucket: one, key: {from_secret: key}}}
- {name: e, image: plugins/s3, settings: {bucket: two, key: {from_secret: key}}}
- {name: skipped, image: node, commands: [npm test], when: {event: tag}}
`)
	in.Secrets = map[string]compiler.Secret{"key": {Value: "first"}}
	q := queryOf(t, in)
	of := func(i int) history.Fingerprint { return q.Steps[i].Fingerprint }
	equal(t, "alike", []bool{of(0) == of(1), of(0) == of(2), of(3) == of(4)}, []bool{true, false, false})
	equal(t, "images", in.Images(), []string{"golang", "golang", "golang", "node", "plugins/s3"})

	in.Secrets["key"] = compiler.Secret{Value: "second"}
	stage := in.Identify(history.Stage{Steps: []history.Step{{Name: "d"}}})
	equal(t, "at its end", stage.Steps[0].Fingerprint, of(3))
	equal(t, "declared", [][]string{q.Declared, stage.Declared}, [][]string{{"a", "b", "c", "d", "e", "skipped"}, q.Declared})
}

func TestOnlyARepeatableStepOfALearnedSizeDoesWithoutItsHeavyRuns(t *testing.T) {
	in := input(t, `
clone: {disable: true}
steps:
- {name: plain, image: alpine, commands: [ls]}
- {name: killed, image: alpine, commands: [ls]}
- {name: written, image: alpine, commands: [ls], resources: {requests: {memory: 1GiB}}}
- {name: plugin, image: plugins/s3}
`)
	in.TooSmall.Steps = map[string]int64{"killed": quantity.GiB}
	var got []bool
	for _, step := range queryOf(t, in).Steps {
		got = append(got, step.Repeatable)
	}
	equal(t, "repeatable", got, []bool{true, false, false, false})
}

func TestAPipelineWithACacheIsSizedForAWarmOneAndForACold(t *testing.T) {
	in := cacheInput(t, "clone: {disable: true}\n"+cachedStep)
	in.History, in.Learn = &spy{}, sizing.Apply
	memory := func(isCold bool) int64 {
		p := compile(t, in).ForCache(isCold)
		equal(t, "it awaits its cache", p.AwaitsCache(), false)
		return p.Pod.Spec.Containers[0].Resources.Requests.Memory().Value() / quantity.MiB
	}
	equal(t, "warm and cold", []int64{memory(false), memory(true)}, []int64{600, 900})
	in.Config.Cache.StorageClass = ""
	equal(t, "on a runner that keeps no caches", memory(false), 900)
}

func TestARememberedCeilingHoldsForAFirstAttemptWhoseSizesAreApplied(t *testing.T) {
	for name, c := range map[string]struct {
		learn     sizing.Learn
		attempt   int
		own, want int64
	}{
		"the next build":          {sizing.Apply, 1, 0, 400},
		"a higher one of its own": {sizing.Apply, 1, 500, 400},
		"a lower one":             {sizing.Apply, 1, 300, 300},
		"a rerun":                 {sizing.Apply, 2, 0, 600},
		"an image's default":      {sizing.Show, 1, 0, 700},
	} {
		in := input(t, "clone: {disable: true}\n"+oneStep)
		setPolicy(t, in, "resources: {defaults: [{image: alpine, request: {memory: 700MiB}}]}")
		in.History = &spy{ceiling: quantity.Amounts{Memory: 400 * quantity.MiB}}
		in.Learn, in.Attempt, in.Ceiling.Memory = c.learn, c.attempt, c.own*quantity.MiB
		equal(t, name, compile(t, in).Sizes.Total.Memory/quantity.MiB, c.want)
	}
}
