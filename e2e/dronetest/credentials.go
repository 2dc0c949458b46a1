package dronetest

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"sync"

	"github.com/drone/drone-go/drone"
)

// credentials are what the git host takes for a clone: a static login, or else the newest of the owner's OAuth tokens.
type credentials struct {
	static  drone.Netrc
	renewed bool

	mu     sync.Mutex
	tokens []string
}

// issue returns the credentials for one read of a stage's details.
func (c *credentials) issue() drone.Netrc {
	if !c.renewed {
		return c.static
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	token := "token-" + rand.Text()
	c.tokens = append(c.tokens, token)
	return drone.Netrc{Machine: c.static.Machine, Login: token, Password: "x-oauth-basic"}
}

func (c *credentials) issued() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.tokens)
}

func (c *credentials) accepts(login, password string) bool {
	if tokens := c.issued(); len(tokens) > 0 {
		return login == tokens[len(tokens)-1]
	}
	return login == c.static.Login && password == c.static.Password
}

// serveRefresh is Gitea's OAuth endpoint.
func (c *credentials) serveRefresh(w http.ResponseWriter, _ *http.Request) {
	_ = json.NewEncoder(w).Encode(map[string]any{"access_token": c.issue().Login, "refresh_token": "refresh", "expires_in": 3600}) // the server has gone
}

// CloneTokens returns the tokens of a server with RenewedToken, oldest first. Only the last one can clone.
func (s *Server) CloneTokens() []string { return s.site.credentials.issued() }
