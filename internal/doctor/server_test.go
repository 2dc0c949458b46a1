package doctor

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

func pinged(t *testing.T, address string, skipVerify bool) string {
	settings := config.Default()
	proto, host, _ := strings.Cut(address, "://")
	settings.RPC = config.RPC{Proto: proto, Host: host, Secret: "right", SkipVerify: skipVerify}
	return printed(func(r *report) { checkServer(t.Context(), r, settings) })
}

func TestEachWrongAnswerToThePingHasItsCure(t *testing.T) {
	for status, words := range map[int][]string{
		http.StatusOK:               {"a web page", "DRONE_RPC_HOST"},
		http.StatusMovedPermanently: {`redirects to "/login"`, "DRONE_RPC_PROTO"},
		http.StatusUnauthorized:     {"refuses the secret", "DRONE_RPC_SECRET"},
		http.StatusForbidden:        {"on the Drone server too"},
		http.StatusNotFound:         {"404", "DRONE_RPC_HOST"},
		http.StatusBadGateway:       {"502", "proxy"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/login")
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			w.WriteHeader(status)
		}))
		expect(t, pinged(t, server.URL, false), fault, words...)
		server.Close()
	}
}

func TestAnUnknownAuthorityIsNamedUnlessVerifyingIsOff(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	expect(t, pinged(t, server.URL, false), fault, "does not trust", "/etc/ssl/certs/")
	expect(t, pinged(t, server.URL, true), ok, "accepts the secret")
}

func TestAServerThatHangsUpIsNamedWithoutItsPassword(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	output := pinged(t, strings.Replace(server.URL, "://", "://user:hidden@", 1), false)
	expect(t, output, fault, server.Listener.Addr().String()+" does not answer")
	if strings.Contains(output, "hidden") {
		t.Errorf("the password shows in:\n%s", output)
	}
}
