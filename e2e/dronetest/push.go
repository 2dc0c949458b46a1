package dronetest

import (
	"maps"
	"slices"
)

const pipelineFile = ".drone.yml"

type push struct {
	files         map[string]string
	secrets       map[string]string
	message       string
	trusted       bool
	visibility    string
	minutes       int64
	before, after string
	pull          pull
	tag           string
}

func (p push) ref() string {
	if p.tag != "" {
		return "refs/tags/" + p.tag
	}
	return "refs/heads/main"
}

// A PushOption changes a push. Trust, secrets and the timeout belong to the
// repository, so builds that are still queued get them too.
type PushOption func(*push)

// Trusted marks the repository as trusted, until the next push.
func Trusted() PushOption { return func(p *push) { p.trusted = true } }

// Public lets guests clone the repository and read its builds, until the next push. Runners still get credentials.
func Public() PushOption { return func(p *push) { p.visibility = "public" } }

// Timeout sets the repository's timeout, otherwise an hour, until the next push.
func Timeout(minutes int64) PushOption { return func(p *push) { p.minutes = minutes } }

// Secret gives the repository a secret, for good.
func Secret(name, value string) PushOption { return func(p *push) { p.secrets[name] = value } }

// Message sets the commit's message.
func Message(text string) PushOption { return func(p *push) { p.message = text } }

// Tag makes the build that of a new tag of the commit.
func Tag(name string) PushOption { return func(p *push) { p.tag = name } }

// File adds a file to the commit.
func File(path, text string) PushOption { return func(p *push) { p.files[path] = text } }

// Push commits pipeline as .drone.yml on the branch main, which starts a build.
func (s *Server) Push(pipeline string, options ...PushOption) *Build {
	s.t.Helper()
	p := push{
		files:      map[string]string{pipelineFile: pipeline},
		secrets:    map[string]string{},
		message:    "Change the pipeline",
		minutes:    60,
		visibility: "private",
	}
	for _, option := range options {
		option(&p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secrets = slices.AppendSeq(s.secrets, maps.Values(p.secrets))

	s.public.Store(p.visibility == "public")
	var err error
	if p.pull.from != "" {
		p.pull.number = len(s.builds) + 1
		err = s.repo.openPull(p)
	} else {
		p.before, p.after, err = s.repo.commit(p.message, p.files)
	}
	if err == nil && p.tag != "" {
		_, err = s.repo.git("", "update-ref", p.ref(), p.after)
	}
	s.must("commit", err)
	number, err := s.backend.push(p)
	s.must("start a build", err)
	build := &Build{Number: number, server: s}
	s.builds = append(s.builds, build)
	return build
}
