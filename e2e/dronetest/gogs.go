package dronetest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// gogs is as much of the Gogs API as the real Drone server calls.
type gogs struct {
	repo json.RawMessage

	mu      sync.Mutex
	hookKey string
}

const gogsUser = `{"id": 1, "login": "` + Owner + `", "username": "` + Owner + `", "name": "` + Owner + `", "email": "` + authorEmail + `"}`

func newGogs(mux *http.ServeMux, gitURL string, repo *repository) *gogs {
	// The repository is private, or runners would be given no netrc.
	g := &gogs{repo: fmt.Appendf(nil, `{"id": 1, "owner": %s, "name": %q, "full_name": %q, "html_url": %q, "clone_url": %q,
		"default_branch": "main", "private": true, "permissions": {"admin": true, "push": true, "pull": true}}`,
		gogsUser, Name, Slug, gitURL+"/"+Slug, gitURL+"/"+Slug+".git")}
	const api = "/api/v1/repos/" + Slug
	for path, answer := range map[string]string{
		"/api/v1/user":       gogsUser,
		"/api/v1/user/orgs":  "[]",
		"/api/v1/user/repos": "[" + string(g.repo) + "]",
		api:                  string(g.repo),
		api + "/hooks":       "[]",
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(answer)) })
	}
	mux.HandleFunc("POST "+api+"/hooks", g.addHook)
	mux.HandleFunc("GET "+api+"/raw/{commit}/{path...}", func(w http.ResponseWriter, r *http.Request) {
		text, err := repo.read(r.PathValue("commit"), r.PathValue("path"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		w.Write([]byte(text))
	})
	return g
}

func (g *gogs) addHook(w http.ResponseWriter, r *http.Request) {
	var hook struct{ Config struct{ Secret string } }
	if err := json.NewDecoder(io.TeeReader(r.Body, w)).Decode(&hook); err != nil {
		panic(http.ErrAbortHandler)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hookKey = hook.Config.Secret
}

// hook returns the signed webhook that announces a push.
func (g *gogs) hook(p push) ([]byte, http.Header) {
	if p.pull.from != "" {
		return g.pullHook(p)
	}
	message, _ := json.Marshal(p.message)
	body := fmt.Appendf(nil, `{"ref": %[6]q, "before": %[1]q, "after": %[2]q, "pusher": %[3]s, "sender": %[3]s,
		"commits": [{"id": %[2]q, "message": %[4]s, "author": %[3]s, "committer": %[3]s}], "repository": %[5]s}`,
		p.before, p.after, gogsUser, message, g.repo, p.ref())
	return g.sign("push", body)
}

func (g *gogs) sign(event string, body []byte) ([]byte, http.Header) {
	g.mu.Lock()
	defer g.mu.Unlock()
	signature := hmac.New(sha256.New, []byte(g.hookKey))
	signature.Write(body)
	signed := []string{hex.EncodeToString(signature.Sum(nil))}
	return body, http.Header{"X-Gogs-Event": {event}, "X-Gogs-Signature": signed, "X-Gitea-Event": {event}, "X-Gitea-Signature": signed}
}
