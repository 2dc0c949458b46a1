package policy

import (
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/glob"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// ImageDefault is the request of a step that has one of some images, and neither a request nor a history.
type ImageDefault struct {
	// Images are patterns, such as golang:*.
	Images  []string
	Request quantity.Amounts
}

// DefaultFor returns the request of the first default that matches the image, or nothing.
func (r Resources) DefaultFor(image string) quantity.Amounts {
	if i := r.defaultIndex(image); i >= 0 {
		return r.Defaults[i].Request
	}
	return quantity.Amounts{}
}

// SetsDefault returns the name of the policy in which an image's default is written: p, or one that it extends.
func (p *Policy) SetsDefault(image string) string {
	return p.definedIn(func(own settings) bool { return own.resources.defaultIndex(image) >= 0 }).Name
}

// defaultIndex matches only text that is a reference. That bounds its length, and so the time, whatever a pipeline writes.
func (r Resources) defaultIndex(image string) int {
	if len(r.Defaults) == 0 {
		return -1
	}
	ref := imageref.Parse(image)
	if !ref.Valid {
		return -1
	}
	return slices.IndexFunc(r.Defaults, func(d ImageDefault) bool {
		return slices.ContainsFunc(d.Images, func(pattern string) bool { return parseImagePattern(pattern).matches(ref) })
	})
}

// imagePattern has a pattern for each part of a reference.
type imagePattern struct{ name, tag, digest string }

// parseImagePattern lets a part that is left out match anything.
func parseImagePattern(text string) imagePattern {
	p := imagePattern{name: text, tag: "*", digest: "*"}
	if name, digest, found := strings.Cut(text, "@"); found {
		p.name, p.digest = name, digest
	}
	if colon := strings.LastIndex(p.name, ":"); colon > strings.LastIndex(p.name, "/") {
		p.name, p.tag = p.name[:colon], p.name[colon+1:]
	}
	return p
}

func (p imagePattern) isValid() bool {
	return !slices.ContainsFunc([]string{p.name, p.tag, p.digest}, func(part string) bool {
		return part == "" || strings.ContainsAny(part, " \t\n") || !glob.IsValid(flatten(part))
	})
}

func (p imagePattern) matches(image imageref.Ref) bool {
	return p.matchesName(image) && matchText(p.tag, image.Tag) && matchText(p.digest, image.Digest)
}

// matchesName tries Docker Hub's long names only on a pattern that spells them out. Otherwise d* would match all of its images.
func (p imagePattern) matchesName(image imageref.Ref) bool {
	path, onHub := strings.CutPrefix(strings.TrimPrefix(p.name, "index."), "docker.io/")
	if !onHub && !strings.HasPrefix(p.name, "library/") {
		return matchText(p.name, image.Repository)
	}
	return image.Registry == "docker.io" && (matchText(path, image.Repository) || matchText(path, image.Path))
}

func matchText(pattern, text string) bool { return glob.Match(flatten(pattern), flatten(text)) }

// flatten lets * match a slash too, by turning it into a sign that no reference has.
func flatten(text string) string { return strings.ReplaceAll(text, "/", " ") }

func decodeImageDefault(n yamldoc.Node, z *pipeline.Sizes) (d ImageDefault) {
	z.Block(n, yamldoc.Fields{
		"image":   yamldoc.Into(&d.Images, decodeImagePatterns),
		"request": z.Amounts(&d.Request),
	}, map[string]string{"images": "image", "requests": "request"})
	switch {
	case !n.IsMapping() && !n.IsNull():
	case len(d.Images) == 0:
		n.Errorf("names no image; write an entry as {image: \"golang:*\", request: {memory: 512MiB}}")
	case n.Get("request").IsNull() && n.Get("requests").IsNull():
		n.Errorf("has no request; add one such as \"request: {memory: 512MiB}\", or \"request: {}\" to give these images no default")
	}
	return d
}

func decodeImagePatterns(n yamldoc.Node) []string {
	if n.IsList() || n.IsNull() {
		return yamldoc.List(n, decodeImagePattern)
	}
	return []string{decodeImagePattern(n)}
}

func decodeImagePattern(n yamldoc.Node) string {
	pattern := strings.TrimSpace(n.Text())
	if !n.IsMapping() && !n.IsList() && !parseImagePattern(pattern).isValid() {
		n.Errorf("%s is not a pattern of images; write one such as golang, \"golang:1.*\" or \"gcr.io/acme/*\", and several as a list", yamldoc.Quote(pattern))
	}
	return pattern
}
