package browser

import (
	"errors"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/historytest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/dashboard"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

var pictures = flag.String("pictures", "", "a directory for a picture of each page; report.png is the README's")

var (
	size = historytest.Size
	long = strings.Repeat("unbroken", 20)
)

func serve(t *testing.T, source *historytest.Store, changes ...func(*config.Config)) (url string) {
	settings, logger := config.Default(), logrus.New()
	settings.UI = config.UI{Username: "admin", Password: "open-sesame"}
	for _, change := range changes {
		change(settings)
	}
	logger.SetOutput(io.Discard)
	pages := dashboard.New(settings, logger)
	pages.SetHistory(source)
	pages.SetStages(busyDay())
	logger.WithFields(logrus.Fields{"stage.id": int64(1), "repo": "acme/shop", "pod": long}).Warn("cannot renew the stage's Lease")
	logger.WithField("capacity", 100).Info("taking stages from drone.example.com")
	server := httptest.NewServer(pages.Handler())
	t.Cleanup(server.Close)
	return server.URL
}

func priced(c *config.Config) { c.Report = config.Report{CPUPrice: 0.04, MemoryPrice: 0.005} }

func shows(t *testing.T, b *Browser, selector string, want ...string) {
	t.Helper()
	if got := b.Texts(selector); !slices.Equal(got, want) {
		t.Errorf("%s shows %q, want %q", selector, got, want)
	}
}

func says(t *testing.T, b *Browser, words ...string) {
	t.Helper()
	for _, word := range words {
		if text := b.Text(); !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

// One browser serves all, as its start takes longer than the rest.
func TestThePages(t *testing.T) {
	b := Start(t)
	b.LogIn("admin", "open-sesame")
	for name, test := range map[string]func(*testing.T, *Browser){
		"lead from an owner to a step's chart": leadToAChart,
		"lead from the list to a timeline":     leadToATimeline,
		"keep names as text":                   keepNamesAsText,
		"load nothing from outside":            loadNothingFromOutside,
		"explain why they are empty":           explainEmptiness,
		"fit any screen":                       fitAnyScreen,
	} {
		t.Run(name, func(t *testing.T) {
			b.t = t
			b.Resize(1280, 900)
			test(t, b)
		})
	}
}

func leadToAChart(t *testing.T, b *Browser) {
	source, now := new(historytest.Store), time.Now()
	for i, used := range []int64{256, 512, -1, 1024} {
		step := historytest.Step("test", time.Hour, size(4000, 1024), size(500, used))
		if used == 1024 {
			step = historytest.Killed(step, quantity.GiB)
		}
		stage := historytest.Stage("rich/api", now, step)
		stage.Build, stage.Link = int64(i+1), "https://drone.example.com/rich/api"
		source.Add(stage)
	}
	source.Add(historytest.Stage("lean/app", now, historytest.Step("test", time.Hour, size(500, 512), size(400, 512))))

	b.Open(serve(t, source) + "/?refresh=off")
	b.Follow(`nav a[href="/report"]`)
	shows(t, b, "#ranking tbody th", "rich", "lean")
	b.Follow(`[aria-label=Period] a:last-child`)
	b.Follow("#ranking tbody a")
	shows(t, b, "#ranking tbody th", "rich/api")
	b.Follow("#ranking tbody a")
	says(t, b, "cpu 4000m → 500m")
	b.Follow("#ranking tbody a")
	shows(t, b, "h1, .choice [aria-current]", "test", "30 days")
	says(t, b, "at its limit of 1GiB", "resources: {requests: {cpu: 500, memory: 1536MiB}, limits: {memory: 2GiB}}")

	// These are measured on the screen, as parts of the chart's height.
	heights := Evaluate[[]float64](b, `[...document.querySelectorAll('#memory .plot :is(.used, .unknown)')].map(e =>
		Math.round(100 * e.getBoundingClientRect().height / e.ownerSVGElement.getBoundingClientRect().height))`)
	if want := []float64{25, 50, 100, 100}; !slices.Equal(heights, want) {
		t.Errorf("the columns are %v high, want %v", heights, want)
	}
	marked := Evaluate[[]bool](b, `[...document.querySelectorAll('#memory .plot g')].map(column => {
		const box = column.getBoundingClientRect(), mark = document.querySelector('#memory .plot .kill').getBoundingClientRect()
		return mark.width > 0 && mark.left > box.left && mark.right < box.right
	})`)
	if want := []bool{false, false, false, true}; !slices.Equal(marked, want) {
		t.Errorf("the kill is marked in the columns %v, want %v", marked, want)
	}
	named := Evaluate[[]string](b, `[...document.querySelectorAll('#memory .plot a')].map(a => a.querySelector('.build').textContent + ' ' + a.getAttribute('href'))`)
	const builds = " https://drone.example.com/rich/api/"
	if want := []string{"#1" + builds + "1", "#2" + builds + "2", "#3" + builds + "3", "#4" + builds + "4"}; !slices.Equal(named, want) {
		t.Errorf("the columns are %q, want %q", named, want)
	}
	b.Follow("[aria-label=Breadcrumb] a")
	shows(t, b, "h1", "All owners")
}

func keepNamesAsText(t *testing.T, b *Browser) {
	for _, name := range []string{`"><img src=x><b>{{.}}`, "a&repo=b#c?d=%2F+e", "..", "javascript:void(0)", "日本語 ✓"} {
		stage := historytest.Stage(name+"/"+name, time.Now(), historytest.Killed(historytest.Step(name, time.Hour, size(500, 512), size(1, 1)), quantity.GiB))
		stage.Pipeline, stage.Steps[0].Image = name, name
		b.Open(serve(t, new(historytest.Store).Add(stage)) + "/report")
		for _, title := range []string{name, name + "/" + name, name} {
			if status := b.Follow("#ranking tbody a"); status != http.StatusOK {
				t.Fatalf("the link to %q gives %d", title, status)
			}
			shows(t, b, "h1, img", title)
		}
		says(t, b, "Pipeline "+name+", image "+name)
	}
}

func loadNothingFromOutside(t *testing.T, b *Browser) {
	url, requests, complaints := serve(t, historytest.Teams(3, 1, time.Now())), len(b.Requests()), len(b.Complaints())
	for _, path := range []string{"/?refresh=off", "/view?id=1", "/logs", "/report", "/report?by=step"} {
		if status := b.Open(url + path); status != http.StatusOK {
			t.Errorf("%s answers %d", path, status)
		}
		shows(t, b, "body > header nav a", "Stages", "Report", "Log")
	}
	b.Follow("#ranking tbody a")
	made := b.Requests()[requests:]
	if !slices.Contains(made, url+"/static/report.css") || slices.ContainsFunc(made, func(to string) bool { return !strings.HasPrefix(to, url+"/") }) {
		t.Errorf("the pages asked for %q", made)
	}
	if got := b.Complaints()[complaints:]; len(got) > 0 {
		t.Errorf("the console has %q", got)
	}
}

func explainEmptiness(t *testing.T, b *Browser) {
	b.Open(serve(t, &historytest.Store{}) + "/report")
	says(t, b, "There is no history yet")
	picture(t, b, "empty.png")
	b.Open(serve(t, &historytest.Store{}, func(c *config.Config) { c.Resources.Learn = sizing.Off }) + "/report")
	says(t, b, "Learning is off", "DRONE_RESOURCE_LEARN=show")
	b.Open(serve(t, historytest.Teams(1, 1, time.Now()), func(c *config.Config) { c.Resources.Learn, c.Engine.Measure = sizing.Off, false }) + "/report?by=step")
	says(t, b, "Learning is off", "Measuring is off", "DRONE_ENGINE_MEASURE")
	b.Follow("#ranking tbody a")
	says(t, b, "Learning is off", "Measuring is off")
	b.Open(serve(t, &historytest.Store{Err: apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))}) + "/report")
	says(t, b, "no permission", `configmaps in the namespace "default"`)
}

func fitAnyScreen(t *testing.T, b *Browser) {
	source := historytest.Teams(60, 8, time.Now())
	url := serve(t, source, priced)
	b.Open(url + "/report?top=6")
	b.Resize(1200, Evaluate[int64](b, "document.querySelector('#at-risk').offsetTop"))
	picture(t, b, "report.png")

	source.Add(historytest.Stage(long+"/app", time.Now(), historytest.Step(long, time.Hour, size(500, 100), size(500, 900))))
	for name, visit := range map[string]func(){
		"owners":     func() { b.Open(url + "/report") },
		"steps":      func() { b.Open(url + "/report?by=step") },
		"step":       func() { b.Open(url + "/report"); b.Follow("#at-risk tbody a") },
		"times":      func() { b.Open(url + "/report?rank=time") },
		"slow":       func() { b.Open(url + "/report?rank=time&by=step&top=0&owner=payments") },
		"long":       func() { b.Open(url + "/report?by=step&owner=" + long) },
		"stages":     func() { b.Open(url + "/?refresh=off") },
		"killed":     func() { b.Open(url + "/view?id=1") },
		"running":    func() { b.Open(url + "/view?id=4&refresh=off") },
		"waiting":    func() { b.Open(url + "/view?id=5&refresh=off") },
		"long-stage": func() { b.Open(url + "/view?id=7") },
		"log":        func() { b.Open(url + "/logs") },
		"missing":    func() { b.Open(url + "/nothing") },
	} {
		visit()
		for screen, width := range map[string]int64{"phone": 340, "tablet": 620, "laptop": 1010, "desk": 1280} {
			b.Resize(width, 900)
			if wide := Evaluate[int64](b, "document.documentElement.scrollWidth"); wide > width {
				t.Errorf("the page of %s is %d wide on a screen of %d", name, wide, width)
			}
			if *pictures != "" {
				b.Resize(width, Evaluate[int64](b, "document.documentElement.scrollHeight"))
				picture(t, b, name+"-"+screen+".png")
			}
		}
		if unnamed := Evaluate[int](b, "document.querySelectorAll('svg:not([aria-label], [aria-hidden], svg svg), a:empty, th:not([scope])').length"); unnamed > 0 {
			t.Errorf("the page of %s has %d elements that a screen reader cannot name", name, unnamed)
		}
	}
}

func picture(t *testing.T, b *Browser, name string) {
	if *pictures == "" {
		return
	}
	if err := os.WriteFile(filepath.Join(*pictures, name), b.Screenshot(), 0o644); err != nil {
		t.Fatal(err)
	}
}
