package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestAPatternMatchesAnImageHoweverThatIsSpelt(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	hub := []string{"golang", "golang:1.25", "library/golang:1", "docker.io/library/golang:1.25", "index.docker.io/golang", "golang" + digest, "golang:1" + digest}
	for pattern, c := range map[string]struct{ in, out []string }{
		"golang":                   {hub, []string{"golangci/golangci-lint", "acme/golang", "gcr.io/golang", "", "not an image"}},
		"golang:*":                 {hub, []string{"node:22"}},
		"docker.io/library/golang": {hub, []string{"quay.io/library/golang"}},
		"golang:1.*":               {[]string{"golang:1.25-alpine"}, []string{"golang", "golang:2"}},
		"golang:latest":            {[]string{"golang"}, []string{"golang:1"}},
		"d*":                       {[]string{"debian", "drone/git"}, []string{"alpine"}},
		"*/golang":                 {[]string{"mirror.test:5000/hub/golang:1"}, []string{"golang"}},
		"gcr.io/acme/*":            {[]string{"gcr.io/acme/a/b:1"}, []string{"gcr.io/other/a"}},
		"registry.test:5000/app":   {[]string{"registry.test:5000/app:1"}, []string{"registry.test/app"}},
		"*":                        {[]string{"alpine", "gcr.io/a/b" + digest}, []string{strings.Repeat("a", 1<<20)}},
	} {
		r := mustParse(t, fmt.Sprintf("resources: {defaults: [{image: %q, request: {cpu: 100}}]}", pattern))[0].Resources
		for want, images := range map[int64][]string{100: c.in, 0: c.out} {
			for _, image := range images {
				if got := r.DefaultFor(image).CPU; got != want {
					t.Errorf("%s gives %.80q %d millicores, want %d", pattern, image, got, want)
				}
			}
		}
	}
}

func TestOnlyTheFirstDefaultThatMatchesApplies(t *testing.T) {
	r := mustParse(t, `
resources:
  defaults:
  - {image: plugins/slack, request: {}}
  - {image: plugins/docker, request: {memory: 1GiB}}
  - {image: plugins/*, request: {cpu: 100}}
`)[0].Resources
	wantEqual(t, quantity.Amounts{}, r.DefaultFor("plugins/slack"))
	wantEqual(t, quantity.Amounts{Memory: 1 << 30}, r.DefaultFor("plugins/docker"))
	wantEqual(t, quantity.Amounts{CPU: 100}, r.DefaultFor("plugins/s3"))
}
