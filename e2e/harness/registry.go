package harness

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// ServeRegistry lets pods reach the lab's registry, over plain HTTP and only with this login.
// What they push there, nodes can pull under any host name.
func (h *Harness) ServeRegistry(user, password string) (address string) {
	h.t.Helper()
	h.needLab()
	registry := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: Registry})
	return dronetest.Serve(h.t, net.JoinHostPort(h.Host, "0"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if givenUser, givenPassword, _ := r.BasicAuth(); givenUser != user || givenPassword != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(w, r)
	}))
}
