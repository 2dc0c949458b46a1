// Package browser drives headless Chromium, for tests of the runner's pages.
// It needs no cluster. Chromium must be on the PATH, or named by E2E_CHROMIUM.
package browser

import (
	"context"
	"encoding/base64"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// patience holds on a loaded machine.
const patience = 3 * time.Minute

// Browser is one tab. Its methods fail the test on an error.
type Browser struct {
	t   testing.TB
	tab context.Context //nolint:containedctx // chromedp's handle of a tab is a context

	mu                   sync.Mutex
	requests, complaints []string
}

// Start starts a browser that lasts as long as the test.
func Start(t testing.TB) *Browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(find(t)), chromedp.StartTimeout(patience), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("hide-scrollbars", true), chromedp.Flag("disable-lcd-text", true),
		// The pages are served on an address, so the browser has no name to look up.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		// Chromium does not start as root with its sandbox.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	b := &Browser{t: t}
	b.tab, stop = chromedp.NewContext(allocator, chromedp.WithListener(b.note))
	t.Cleanup(stop)
	if err := chromedp.Do(b.tab); err != nil {
		t.Fatalf("cannot start Chromium: %v", err)
	}
	b.Resize(1280, 900)
	return b
}

func find(t testing.TB) string {
	t.Helper()
	for _, name := range []string{os.Getenv("E2E_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatal("Chromium is not on the PATH. Install it, or name it in E2E_CHROMIUM.")
	return ""
}

func (b *Browser) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request.URL)
	case *log.EventEntryAdded:
		b.complaints = append(b.complaints, e.Entry.Text+" "+e.Entry.URL)
	case *runtime.EventExceptionThrown:
		b.complaints = append(b.complaints, e.ExceptionDetails.Text)
	}
}

// Requests lists the address of every request so far.
func (b *Browser) Requests() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

// Complaints lists what the console has shown so far: failed requests, errors in markup and scripts, and refusals by a page's policy.
func (b *Browser) Complaints() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.complaints)
}

// LogIn sends a user's name and password with every further request.
func (b *Browser) LogIn(user, password string) {
	b.t.Helper()
	headers := network.Headers{"Authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}
	if _, err := chromedp.Call(b.tab, network.SetExtraHTTPHeaders, network.SetExtraHTTPHeadersParams{Headers: headers}); err != nil {
		b.t.Fatalf("cannot log in: %v", err)
	}
}

// Resize sets the size of the window.
func (b *Browser) Resize(width, height int64) {
	b.t.Helper()
	run(b, "resize the window", chromedp.EmulateViewport(width, height))
}

// Open loads a page, and gives its status.
func (b *Browser) Open(url string) int {
	b.t.Helper()
	return int(run(b, "open "+url, chromedp.NavigateResponse(url)).Status)
}

// Follow clicks the first link that a CSS selector finds, and gives the status of the page that it leads to.
func (b *Browser) Follow(selector string) int {
	b.t.Helper()
	return int(run(b, "follow "+selector, func(ctx context.Context, _ *chromedp.Target) (*network.Response, error) {
		return chromedp.RunResponse(ctx, chromedp.Click(chromedp.CSS(selector)))
	}).Status)
}

// Texts gives the text that shows in each element that a CSS selector finds.
func (b *Browser) Texts(selector string) []string {
	b.t.Helper()
	return Evaluate[[]string](b, "[...document.querySelectorAll(`"+selector+"`)].map(e => e.innerText ?? e.textContent)")
}

// Text gives all the text that the page shows.
func (b *Browser) Text() string {
	b.t.Helper()
	return Evaluate[string](b, "document.body.innerText")
}

// Screenshot gives what is in the window, as a PNG.
func (b *Browser) Screenshot() []byte {
	b.t.Helper()
	return run(b, "take a screenshot", chromedp.CaptureScreenshot())
}

// Evaluate gives the value of a JavaScript expression in the page.
func Evaluate[T any](b *Browser, expression string) T {
	b.t.Helper()
	return run(b, "evaluate "+expression, chromedp.Evaluate[T](expression))
}

func run[T any](b *Browser, what string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("cannot %s: %v", what, err)
	}
	return result
}
