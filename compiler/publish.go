package compiler

import (
	"path"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/graph"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
)

// publishers guesses which steps may publish an image, from the words in their settings, variables and
// commands. A false positive costs a second. A false negative would run a step on the image of an earlier build.
type publishers struct {
	// byWord indexes the texts, so that no image is searched for in all of them.
	byWord map[string][]*stepText
	known  map[string]graph.Set
	// services has the repositories of the services' images.
	services map[string]bool
}

type stepText struct {
	step   *step
	text   string
	pushes bool
}

func newPublishers(steps []*step) publishers {
	p := publishers{byWord: map[string][]*stepText{}, known: map[string]graph.Set{}, services: map[string]bool{}}
	for _, s := range steps {
		p.services[s.image.Repository] = p.services[s.image.Repository] || s.isService
		p.byWord[path.Base(s.image.Path)] = nil
	}
	for _, s := range steps {
		t := &stepText{step: s, text: textOf(s)}
		_, hasRepo := s.source.Settings["PLUGIN_REPO"]
		_, hasRegistry := s.source.Settings["PLUGIN_REGISTRY"]
		t.pushes = hasRepo || hasRegistry || strings.Contains(t.text, "/v2/")
		for word := range strings.FieldsFuncSeq(t.text, endsWord) {
			t.pushes = t.pushes || meansPush(word)
			if texts, wanted := p.byWord[word]; wanted && (len(texts) == 0 || texts[len(texts)-1] != t) {
				p.byWord[word] = append(texts, t)
			}
		}
	}
	return p
}

func (p publishers) of(img imageref.Ref) graph.Set {
	set, ok := p.known[img.Repository]
	if ok {
		return set
	}
	for _, t := range p.byWord[path.Base(img.Path)] {
		// In a step that runs on the node image, "node" is a program. Beside a
		// service that runs on postgres, "postgres" is a scheme, a host or a user.
		meansOther := img.Official && (t.step.image.Repository == img.Repository || p.services[img.Repository])
		if t.pushes || (!meansOther && strings.Contains(t.text, img.Repository)) {
			set.Add(t.step.Number)
		}
	}
	p.known[img.Repository] = set
	return set
}

func textOf(s *step) string {
	parts := append([]string{}, s.commands()...)
	parts = append(parts, s.source.Command...)
	for _, value := range s.variables {
		parts = append(parts, value.Text)
	}
	return strings.Join(parts, "\n")
}

// endsWord is true of whatever cannot be in one element of an image's path.
func endsWord(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
}

func meansPush(word string) bool {
	switch strings.TrimLeft(word, "-") {
	case "push", "docker", "podman", "buildah", "buildctl", "nerdctl", "kaniko", "crane", "skopeo", "regctl", "oras", "ko", "jib":
		return true
	}
	return false
}
