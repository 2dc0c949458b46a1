package sizing

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// firstBuild has the runner's defaults, and a clone step before the others.
func firstBuild(steps ...Step) Input {
	return Input{Minimum: amounts(1, 4), Total: amounts(100, 100), Learn: Apply, Steps: chain(append([]Step{{Name: "clone", Clone: true, Kind: Checkout}}, steps...)...)}
}

func borrowedFrom(source Source, milli, mebibytes int64) Learned {
	return Learned{Request: amounts(milli, mebibytes), Builds: 5, Source: source}
}

// sideBySide makes all steps but the first wait for that one alone.
func sideBySide(in Input) Input {
	for i := 1; i < len(in.Steps); i++ {
		in.Steps[i].After = []int{0}
	}
	return in
}

func TestAFirstBuildIsSizedByGuesses(t *testing.T) {
	result := mustSize(t, firstBuild(
		Step{Name: "db", Kind: Entrypoint, Detached: true},
		Step{Name: "test", Kind: Commands, Request: amounts(300, 0)},
		Step{Name: "lint", Kind: Commands, Repeatable: true, Learned: borrowedFrom(ImageInRepo, 80, 300)},
		Step{Name: "notify", Kind: Entrypoint},
	))
	same(t, result.Summary(), `Reserved for this stage:
  STEP    CPU   MEMORY  RULE
  clone   50m   64MiB   built-in guess
  db      50m   128MiB  built-in guess
  test    300m  512MiB  own request (cpu), built-in guess (memory)
  lint    80m   300MiB  guess from its image in this repository
  notify  50m   128MiB  built-in guess
  (pod)   350m  640MiB  the peak; the sum is 530m, 1132MiB
`)
	mentions(t, result.Explain(), "512MiB   built-in guess")
	mentions(t, result.Steps[2].RequestFrom.Memory, "guess")
	text, err := json.Marshal(result)
	same(t, err, nil)
	mentions(t, string(text), `"reserved":{"cpu_millicores":300,"memory_bytes":536870912,"ephemeral_storage_bytes":0},"reserved_rules":{"cpu":"own request","memory":"built-in guess"`)
}

func TestWhatAStepOfWhichLittleIsKnownGets(t *testing.T) {
	minimum := func(in *Input) { in.Minimum.Memory, in.Chosen.Minimum.Memory = 200*quantity.MiB, 200*quantity.MiB }
	operators := func(in *Input) { in.Total, in.Chosen.Total = amounts(200, 300), amounts(200, 300) }
	total := func(in *Input) { operators(in); in.From.Total.Memory.Kind = OfPipeline }
	limited := func(in *Input) { in.LimitRanges = ranges(t, "type: Container, default: {memory: 256Mi}") }
	onlyWarm := Learned{Request: amounts(150, 57), Builds: 21, Source: OtherBuilds, MemoryAtLeast: true}
	failed := Learned{Request: amounts(10, 16), Builds: 1, MemoryAtLeast: true}
	for name, c := range map[string]struct {
		step     Step
		settings func(*Input)
		want     quantity.Amounts
		rule     Rule
	}{
		"nothing is known":            {want: amounts(100, 512), rule: BuiltInGuess},
		"a written request":           {step: Step{Request: amounts(70, 50), Learned: borrowedFrom(OtherBuilds, 900, 900)}, want: amounts(70, 50), rule: OwnRequest},
		"only a limit":                {step: Step{Limit: amounts(0, 300)}, want: amounts(100, 300), rule: BuiltInGuess},
		"a LimitRange's default":      {settings: limited, want: amounts(100, 256), rule: BuiltInGuess},
		"its own history":             {step: Step{Learned: learned(150, 120)}, want: amounts(150, 120), rule: FromHistory},
		"a former name":               {step: Step{Learned: borrowedFrom(FormerName, 150, 120)}, want: amounts(150, 120), rule: FromHistory},
		"only a failed run":           {step: Step{Learned: failed}, want: amounts(30, 512), rule: BuiltInGuess},
		"heavy in other builds":       {step: Step{Learned: borrowedFrom(OtherBuilds, 1500, 900)}, want: amounts(1500, 900), rule: GuessFromOtherBuilds},
		"heavy in another image":      {step: Step{Learned: borrowedFrom(OtherImage, 1500, 900)}, want: amounts(1500, 900), rule: GuessFromOtherImage},
		"light in other builds":       {step: Step{Repeatable: true, Learned: borrowedFrom(OtherBuilds, 150, 68)}, want: amounts(150, 256), rule: GuessFromOtherBuilds},
		"a first cold cache":          {step: Step{Repeatable: true, Learned: onlyWarm}, want: amounts(150, 512), rule: BuiltInGuess},
		"a first tag":                 {step: Step{Learned: borrowedFrom(OtherBuilds, 150, 68)}, want: amounts(150, 512), rule: BuiltInGuess},
		"a heavy image":               {step: Step{Learned: borrowedFrom(ImageElsewhere, 2000, 5000)}, want: amounts(500, 5000), rule: GuessFromImageElsewhere},
		"a default for the image":     {step: Step{Default: amounts(120, 150), Learned: borrowedFrom(ImageInRepo, 400, 900)}, want: amounts(120, 150), rule: ImageDefault},
		"a default that was exceeded": {step: Step{Default: amounts(120, 150), Learned: borrowedFrom(OtherBuilds, 50, 900)}, want: amounts(120, 900), rule: GuessFromOtherBuilds},
		"a minimum":                   {settings: minimum, want: amounts(100, 200), rule: Minimum},
		"a minimum, a light image":    {settings: minimum, step: Step{Learned: borrowedFrom(ImageInRepo, 100, 8)}, want: amounts(100, 200), rule: Minimum},
		"a minimum, a heavy image":    {settings: minimum, step: Step{Learned: borrowedFrom(ImageInRepo, 100, 900)}, want: amounts(100, 900), rule: GuessFromImageInRepo},
		"a total":                     {settings: total, step: Step{Learned: borrowedFrom(ImageInRepo, 400, 900)}, want: amounts(100, 150), rule: ShareOfTotal},
		"an operator's small total":   {settings: operators, want: amounts(100, 512), rule: BuiltInGuess},
		"a total that was exceeded":   {settings: total, step: Step{Learned: borrowedFrom(OtherBuilds, 400, 900)}, want: amounts(400, 900), rule: GuessFromOtherBuilds},
	} {
		t.Run(name, func(t *testing.T) {
			c.step.Kind = Commands
			in := firstBuild(c.step)
			if c.settings != nil {
				c.settings(&in)
			}
			got := mustSize(t, in).Steps[1]
			same(t, got.Unscaled, c.want)
			same(t, got.unscaledRules.Memory, c.rule)
			in.Learn = Show
			same(t, got.Limit, mustSize(t, in).Steps[1].Limit)
		})
	}
}

func TestAPipelineThatWritesEveryRequestGetsNoGuess(t *testing.T) {
	in := firstBuild(Step{Name: "a", Kind: Commands, Request: amounts(500, 900)}, Step{Name: "b", Kind: Commands, Request: amounts(100, 300)})
	same(t, mustSize(t, in).Summary(), "Reserved for this stage: 601m of CPU, 1204MiB of memory.\n")
}

func TestStepsThatAreSeldomMeasuredKeepALightPipelineLight(t *testing.T) {
	in := firstBuild(Step{Learned: learned(20, 40)}, Step{Kind: Entrypoint}, Step{Kind: OnFailure, Learned: borrowedFrom(ImageInRepo, 400, 900)})
	in.Steps[0].Learned = borrowedFrom(ImageElsewhere, 400, 900)
	same(t, mustSize(t, in).Total, amounts(100, 128))
}

func TestManyParallelStepsShareABoundedGuess(t *testing.T) {
	in := sideBySide(firstBuild(slices.Repeat([]Step{{Kind: Commands}}, 40)...))
	in.Steps = append(in.Steps, Step{Kind: Commands})
	for i := 1; i <= 40; i++ {
		in.Steps[41].After = append(in.Steps[41].After, i)
	}
	result := mustSize(t, in)
	same(t, result.Total, amounts(40+800, 40*4+4096))
	same(t, []quantity.Amounts{result.Steps[40].Base, result.Steps[41].Base}, []quantity.Amounts{amounts(21, 107), amounts(100, 512)})
}

func TestOnlyApplyGuesses(t *testing.T) {
	for seed := range uint64(1000) {
		in, _ := randomGuessedInput(t, seed)
		in.Learn = []Learn{Off, Show}[seed%2]
		got, err := Size(in)
		for i, step := range in.Steps {
			in.Steps[i] = Step{Name: step.Name, Request: step.Request, Limit: step.Limit, After: step.After, Detached: step.Detached, Default: step.Default}
		}
		in.Disk = Learned{}
		want, wantErr := Size(in)
		if !reflect.DeepEqual(err, wantErr) || !slices.EqualFunc(got.Steps, want.Steps, func(a, b Sized) bool { return a.Request == b.Request && a.Limit == b.Limit }) {
			t.Fatalf("seed %d: got %+v, %v; want %+v, %v", seed, got.Steps, err, want.Steps, wantErr)
		}
	}
}

func TestTheHeaviestStepsContainersHoldThePodsMemory(t *testing.T) {
	for reserve, want := range map[Reserve]string{Auto: "4Mi 4Mi 4Mi 300Mi 588Mi", Peak: "4Mi 4Mi 4Mi 4Mi 884Mi", Sum: "64Mi 100Mi 512Mi 300Mi 900Mi"} {
		in := firstBuild(Step{Learned: learned(0, 100)}, Step{Kind: Commands}, Step{Request: amounts(0, 300)}, Step{Learned: learned(0, 900)})
		in.Reserve = reserve
		same(t, written(mustSize(t, in), "memory"), want)
	}

	in := firstBuild(Step{Name: "light", Request: amounts(0, 300)}, Step{Name: "heavy", Request: amounts(0, 900)})
	in.Reserve = Peak
	applied := mustSize(t, in)
	same(t, written(applied, "memory"), "4Mi 4Mi 892Mi")
	mentions(t, applied.Explain(), "300MiB   own request")
	in.Learn = Show
	same(t, written(mustSize(t, in), "memory"), "4Mi 224Mi 672Mi")
}
