package dronetest

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// For a pull request on Gogs, the Drone server reads the pipeline from the
// branch master, whatever the pull request says, and knows no commit.
const (
	pullTarget = "master"
	pullSource = "topic"
)

// pull is a pull request. The zero value stands for a plain push.
type pull struct {
	number int
	from   string
}

func (p pull) ref() string { return fmt.Sprintf("refs/pull/%d/head", p.number) }

// PullRequest makes the build that of a new pull request from a repository, which is Slug or a fork.
// The pipeline goes to the branch master, and the other files are only in the pull request. With no commit to tell
// them apart, the real server gives each pull request the pipeline of the first one, until it is restarted.
func PullRequest(from string) PushOption { return func(p *push) { p.pull.from = from } }

func (r *repository) openPull(p push) error {
	base, err := r.write("refs/heads/"+pullTarget, r.head, p.message, map[string]string{pipelineFile: p.files[pipelineFile]})
	if err == nil {
		_, err = r.write(p.pull.ref(), base, p.message, p.files)
	}
	return err
}

// pullHook returns the signed webhook that announces a pull request.
func (g *gogs) pullHook(p push) ([]byte, http.Header) {
	title, _ := json.Marshal(p.message)
	return g.sign("pull_request", fmt.Appendf(nil, `{"action": "opened", "number": %[1]d, "sender": %[2]s, "repository": %[3]s,
		"pull_request": {"number": %[1]d, "user": %[2]s, "title": %[4]s, "state": "open",
			"base_branch": %[5]q, "base_repo": %[3]s, "head_branch": %[6]q, "head_repo": {"full_name": %[7]q}}}`,
		p.pull.number, gogsUser, g.repo, title, pullTarget, pullSource, p.pull.from))
}
