package history

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

var (
	branches = Class{}
	cold     = Class{ColdCache: true}
	tags     = Class{Kind: Tag}
	pulls    = Class{Kind: PullRequest}
	forks    = Class{Kind: Fork}
)

func named(name, image string, memory int64) Step {
	step := needing(memory)
	step.Name, step.Image, step.Fingerprint = name, image, FingerprintOf([]string{"make"})
	return step
}

func TestBuildsThatDifferAreRememberedApart(t *testing.T) {
	for _, class := range []Class{cold, tags, {Kind: Deployment}, pulls, forks, {Kind: PullRequest, ColdCache: true}} {
		b := newBuilder()
		b.run(1, needing(50))
		same(t, fmt.Sprint(class, ", at first"), b.next(class, needing(0)), sized{79, sizing.OtherBuilds})
		b.as(class, 1, needing(400))
		b.run(21, needing(50))
		same(t, class.String(), []sized{b.next(class, needing(0)), b.next(branches, needing(0))}, []sized{{Memory: 632}, {Memory: 56}})
	}
}

func TestAFirstWarmBuildGetsWhatAColdOneNeededWithLittleMargin(t *testing.T) {
	b := newBuilder()
	b.as(cold, 1, needing(300))
	same(t, "the size", b.next(Class{}, needing(0)), sized{326, sizing.OtherBuilds})
	b.as(cold, 1, killedAt(1000, 1000))
	same(t, "after a kill", b.next(Class{}, needing(0)), sized{1500, sizing.OtherBuilds})
}

func TestWarmRunsShowOnlyTheLeastThatAColdBuildNeeds(t *testing.T) {
	b := newBuilder()
	areLowerBounds := func() (are []bool) {
		for _, class := range []Class{cold, {Kind: Fork, ColdCache: true}, pulls} {
			are = append(are, b.propose(query(class, true, needing(0))).Steps[0].MemoryAtLeast)
		}
		return are
	}
	b.run(21, needing(50))
	same(t, "after warm builds", areLowerBounds(), []bool{true, true, false})
	b.as(cold, 1, needing(351))
	same(t, "after a cold one", areLowerBounds(), []bool{false, false, false})
}

func TestAPipelineThatOnlyPullRequestsRunLearnsItsStepsAndItsDisk(t *testing.T) {
	for _, class := range []Class{pulls, forks} {
		b := newBuilder()
		stage := b.stage(needing(300))
		stage.Class, stage.Disk = class, 100*mib
		b.Add(stage)
		got := b.propose(query(class, true, needing(0)))
		same(t, class.String(), []any{sizedOf(got.Steps[0]), got.Disk.Request.Storage}, []any{sized{Memory: 474}, 158 * mib})
	}
}

func TestAPullRequestGetsABranchsDiskIfThatIsMore(t *testing.T) {
	b := newBuilder()
	for class, disk := range map[Class]int64{pulls: 100 * mib, branches: 200 * mib} {
		stage := b.stage()
		stage.Class, stage.Disk = class, disk
		b.Add(stage)
	}
	disk := b.propose(query(pulls, true)).Disk
	same(t, "its request, and what it has needed", []int64{disk.Request.Storage, disk.Measured}, []int64{316 * mib, 100 * mib})
}

func TestNoBuildChangesTheSizesOfAMoreTrustedOne(t *testing.T) {
	for seed := range uint64(10) {
		r, b := rand.New(rand.NewPCG(seed, 3)), newBuilder()
		for range 100 {
			stage, q := b.randomStage(r), query(randomClass(r), r.IntN(2) == 0, needing(0), named("lint", "rust", 0), named("new", "node", 0))
			stage.Class = randomClass(r)
			before, images := b.propose(q), b.Images()
			b.Add(stage)
			if stage.Class.Kind.Part() > q.Class.Kind.Part() {
				same(t, fmt.Sprint("seed ", seed, ": ", q.Class, " after ", stage.Class), b.propose(q), before)
			}
			if stage.Class.Kind != Branch && len(b.Images()) > 0 {
				same(t, "what other pipelines see", b.Images(), images)
			}
		}
	}
}

func TestOtherBuildsFollowABranchWhoseStepHasGrownUntilTheyShowThatTheirsHasNot(t *testing.T) {
	for _, class := range []Class{pulls, tags, cold} {
		b := newBuilder()
		b.run(8, needing(100))
		b.as(class, 10, needing(50))
		same(t, "a lighter step", b.next(class, needing(0)), sized{Memory: 57})
		b.run(2, needing(300))
		b.as(class, followRuns-1, needing(50))
		same(t, "after the branch has grown", b.next(class, needing(0)), sized{Memory: 339})
		b.as(class, 1, needing(50))
		same(t, "in the end", b.next(class, needing(0)), sized{Memory: 56})
	}
}

func TestAStepWithNoHistoryGetsTheNearestEvidence(t *testing.T) {
	b := newBuilder()
	b.run(1, named("test", "golang", 100), named("vet", "golang", 200), named("site", "node", 300))
	b.as(tags, 1, named("release", "golang", 400))
	b.as(pulls, 1, named("review", "ruby", 500))
	b.as(cold, 1, named("site", "node", 600))
	b.as(pulls, 1, named("site", "node", 10))
	early := failedAt(5)
	early.Name = "early"
	b.run(1, early)
	images := map[string]sizing.Learned{
		"node": ImageSize{Memory: 2000 * mib, Builds: 1}.Learned(sizing.ImageInRepo),
		"rust": ImageSize{Memory: 700 * mib, Builds: 1}.Learned(sizing.ImageElsewhere),
	}
	for name, c := range map[string]struct {
		class    Class
		step     Step
		declared []string
		want     sized
	}{
		"its own":                          {branches, named("test", "golang", 0), nil, sized{158, sizing.OwnRuns}},
		"renamed":                          {branches, named("unit", "golang", 0), []string{"vet"}, sized{158, sizing.FormerName}},
		"renamed in a pull request":        {pulls, named("unit", "golang", 0), []string{"vet", "release"}, sized{158, sizing.OtherBuilds}},
		"a twin of steps that are there":   {branches, named("unit", "golang", 0), []string{"test", "vet", "release"}, sized{217, sizing.ImageInRepo}},
		"other commands":                   {branches, Step{Name: "unit", Image: "golang", Fingerprint: FingerprintOf(nil)}, nil, sized{217, sizing.ImageInRepo}},
		"only tags have run it":            {branches, named("release", "golang", 0), []string{"test", "vet"}, sized{632, sizing.OtherBuilds}},
		"only pull requests have":          {branches, named("review", "ruby", 0), nil, sized{}},
		"a fork, as the repository's own":  {forks, named("review", "ruby", 0), nil, sized{790, sizing.OtherBuilds}},
		"cold, as in other cold builds":    {Class{PullRequest, true}, named("site", "node", 0), nil, sized{948, sizing.OtherBuilds}},
		"a new image":                      {branches, named("test", "rust", 0), nil, sized{158, sizing.OtherImage}},
		"the image in another pipeline":    {branches, named("new", "node", 0), []string{"site"}, sized{2000, sizing.ImageInRepo}},
		"the image in other repositories":  {branches, named("new", "rust", 0), nil, sized{700, sizing.ImageElsewhere}},
		"its own runs have only been lost": {branches, early, nil, sized{217, sizing.ImageInRepo}},
	} {
		q := query(c.class, true, c.step)
		q.Declared = append(q.Declared, c.declared...)
		got := Evidence{Pipeline: b.Pipeline, Images: images}.Propose(q).Steps[0]
		same(t, name, sizedOf(got), c.want)
		same(t, name+": it has a measured need", got.Measured > 0, got.Builds > 0 && !got.Source.IsGuess())
	}
}

func TestRenamedStepsTakeTheirHistoriesOver(t *testing.T) {
	b, renamed := newBuilder(), []Step{named("x", "golang", 10), named("y", "golang", 10)}
	b.run(4, named("a", "golang", 100), named("b", "golang", 200))
	stage := b.stage(renamed...)
	stage.Declared = []string{"x", "y"}
	b.Add(stage)
	var got []string
	for _, size := range b.Summary().Steps {
		got = append(got, fmt.Sprint(size.Step, " ", size.Request.Memory/mib, " ", size.Builds))
	}
	same(t, "the steps", got, []string{"x 118 5", "y 236 5"})
}

func TestAForkCanMakeNoPodHugeOrTiny(t *testing.T) {
	b, forged := newBuilder(), append(manySteps("wide-", 100), named("large", "golang", 0), named("small", "golang", 0))
	b.run(1, named("large", "golang", 2000), named("small", "golang", 100))
	for i := range forged {
		forged[i].Memory, forged[i].CPU = quantity.TiB, 64_000
	}
	forged[101].Memory = mib
	stage := b.stage(forged...)
	stage.Class, stage.Disk = forks, quantity.TiB
	b.Add(stage)

	few := b.propose(query(forks, true, forged[99:]...))
	same(t, "a new step, a large one and a small one", []sized{sizedOf(few.Steps[0]), sizedOf(few.Steps[1]), sizedOf(few.Steps[2])}, []sized{{Memory: 2048}, {Memory: 2 * 3160}, {Memory: 158}})
	same(t, "what no ceiling takes, and the disk", []int64{few.Steps[0].Measured, few.Steps[1].Measured, few.Disk.Request.Storage}, []int64{0, 3160 * mib, 8 * quantity.GiB})
	var sum quantity.Amounts
	for _, step := range b.propose(query(forks, true, forged...)).Steps {
		sum.CPU, sum.Memory = sum.CPU+step.Request.CPU, sum.Memory+step.Request.Memory
	}
	same(t, fmt.Sprint(sum, " is bounded"), sum.CPU < 10_000 && sum.Memory < 12*quantity.GiB, true)
}

func TestACeilingHoldsForAWeekAndAPullRequestsOnlyForItsLike(t *testing.T) {
	b := newBuilder()
	cut := func(class Class, ceiling quantity.Amounts) {
		stage := b.stage(needing(10))
		stage.Class, stage.Ceiling = class, ceiling
		b.Add(stage)
	}
	ceilings := func() (found []quantity.Amounts) {
		for _, class := range []Class{branches, cold, pulls} {
			found = append(found, b.propose(query(class, true)).Ceiling)
		}
		return found
	}
	ofBranch := quantity.Amounts{CPU: 900, Memory: 800 * mib}
	cut(branches, ofBranch)
	cut(pulls, quantity.Amounts{Memory: 100 * mib})
	cut(forks, quantity.Amounts{CPU: 10})
	want := []quantity.Amounts{ofBranch, ofBranch, {CPU: 900, Memory: 100 * mib}}
	same(t, "at once", ceilings(), want)
	b.period = dayLength
	for range ceilingDays {
		cut(branches, ofBranch)
	}
	same(t, "after a week of builds under it", ceilings(), want)
	b.now = b.now.Add(dayLength)
	same(t, "a day later", ceilings(), make([]quantity.Amounts, 3))
}

func TestARareClassOutlastsAStepThatIsGone(t *testing.T) {
	b := newBuilder()
	b.as(tags, 1, needing(400))
	b.period = 73 * dayLength
	b.run(5, needing(50))
	same(t, "after a year", b.next(tags, needing(0)), sized{Memory: 632})
	b.run(1, needing(50))
	same(t, "later", b.next(tags, needing(0)).Source, sizing.OtherBuilds)
}

func TestNoOneRepositoryDecidesWhatIsTypicalOfAnImage(t *testing.T) {
	const forged = 1 << 20
	for want, ofRepos := range map[int64][]int64{
		300: {300}, 1024: {forged}, 200: {forged, 200}, 250: {1, 250, forged}, 700: {100, 200, 300, 400, 500, 600, 700, forged}, 4096: {forged, forged},
	} {
		var sizes []ImageSize
		for _, memory := range ofRepos {
			sizes = append(sizes, ImageSize{Memory: memory * mib})
		}
		same(t, fmt.Sprint(ofRepos), Typical(sizes).Memory/mib, want)
	}
}
