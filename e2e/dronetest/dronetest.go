// Package dronetest gives a test a Drone server of its own, with one repository.
// It listens on this machine and runs git; it knows nothing of Kubernetes.
//
// The server is the real one if DRONE_SERVER_BINARY names its program, and
// otherwise a simulation, which this package's tests hold to the same contract.
//
//	server := dronetest.Start(t, dronetest.Options{})
//	startRunner(server.Environ())
//	build := server.Push(pipeline, dronetest.Secret("token", "s3cr3t"))
//	build.WaitLive("test", "ready")
//	build.Cancel()
//	log := build.Log("test")
//
// The runner talks to either through a proxy, where a test can step in:
//
//	server.Before(dronetest.Accept, dronetest.Once(func(*dronetest.Call) { build.Cancel() }))
//
// Methods fail the test instead of returning errors.
package dronetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drone/drone-go/drone"
)

// BinaryVariable names the variable that holds the real server's path.
const BinaryVariable = "DRONE_SERVER_BINARY"

// The one repository.
const (
	Owner = "lab"
	Name  = "app"
	Slug  = Owner + "/" + Name
)

// Options may all be left out.
type Options struct {
	// Host is the address on which runners and git clients are served: 127.0.0.1 by default.
	Host string
	// PollLength ends long polls sooner than the server's own 30 s.
	PollLength time.Duration
	// PollStatus makes the proxy a gateway that answers so at PollLength, or with Cut
	// cuts the connection, and that answers 502 while the server is stopped.
	PollStatus int
	// InMemory runs the simulation with no socket, for testing/synctest. Only Dial reaches it.
	InMemory bool
	// Simulated asks for the simulation even where the real server is at hand.
	Simulated bool
	// RenewedToken gives runners a new clone token at each read of a stage's details, in place of Netrc.
	// The token is the login, as with Gitea, and it revokes the one before, as on GitLab.
	RenewedToken bool
	// Database asks for a server that refuses what this database does. That is the simulation, unless the real server runs on it.
	Database Database
}

// Cut is the PollStatus of a proxy that closes the connection with no answer.
const Cut = -1

// backend is a Drone server. Both kinds serve the runner's protocol on a
// loopback address, which changes with each start.
type backend interface {
	start() (address string, err error)
	stop()
	// push starts a build of a commit that is in the repository already.
	push(push) (number int64, err error)
	show(number int64) (*drone.Build, error)
	cancel(number int64) error
	debug(number int64) (again int64, err error)
	// log and card give nil if the step has none.
	log(stepRef) ([]*drone.Line, error)
	card(stepRef) ([]byte, error)
}

// stepRef names a step in both of the ways that the server knows.
type stepRef struct {
	id, build   int64
	stage, step int
}

// Server is a running Drone server, its git host, and the proxy in front of it.
type Server struct {
	// Address is the host and port for DRONE_RPC_HOST, and Secret is DRONE_RPC_SECRET.
	Address, Secret string
	// Netrc holds the clone credentials that runners are given.
	Netrc drone.Netrc
	// CloneURL serves the repository. It asks for Netrc, unless the last push was Public.
	CloneURL string

	t       T
	site    site
	repo    *repository
	backend backend
	proxy   *proxy

	public  atomic.Bool
	mu      sync.Mutex // held through a push
	builds  []*Build
	secrets []string
}

// Start starts a server, which stops when the test ends.
func Start(t T, options Options) *Server {
	t.Helper()
	host := cmp.Or(options.Host, "127.0.0.1")
	var network network = tcp{}
	if options.InMemory {
		network, options.Simulated = &pipes{}, true
	}
	s := &Server{
		t:      t,
		Secret: "rpc-" + rand.Text(),
		Netrc:  drone.Netrc{Machine: host, Login: "git-reader", Password: "netrc-" + rand.Text()},
		proxy:  newProxy(network, options),
	}
	repo, err := newRepository(t.TempDir())
	s.must("make the repository", err)
	s.repo = repo
	gitHost := http.NewServeMux()
	gitHost.Handle("/"+Slug+".git/", s.private(repo.handler()))
	gitURL := "http://" + serveOn(t, network, net.JoinHostPort(host, "0"), gitHost)
	s.CloneURL = gitURL + "/" + Slug + ".git"

	s.site = site{
		network: network, gitURL: gitURL, secret: s.Secret,
		credentials: &credentials{static: s.Netrc, renewed: options.RenewedToken}, extension: &extension{},
	}
	gitHost.HandleFunc("POST /login/oauth/access_token", s.site.credentials.serveRefresh)
	gitHost.Handle("POST /convert", s.site.extension)
	if isReal(options) {
		s.backend = newRealServer(os.Getenv(BinaryVariable), newDataSource(t), s.site, newGogs(gitHost, gitURL, repo))
	} else {
		s.backend = newSimulation(s.site, options.Database)
	}
	t.Cleanup(s.backend.stop)
	s.Resume()
	s.Address = serveOn(t, network, net.JoinHostPort(host, "0"), s.proxy)
	return s
}

// private refuses a clone that has lost its credentials, as a real host does.
func (s *Server) private(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if login, password, _ := r.BasicAuth(); s.public.Load() || s.site.credentials.accepts(login, password) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
}

// site is what both kinds of server are set up with.
type site struct {
	network        network
	gitURL, secret string
	credentials    *credentials
	extension      *extension
}

// Environ returns the variables that point a runner at the server.
func (s *Server) Environ() []string {
	return []string{"DRONE_RPC_PROTO=http", "DRONE_RPC_HOST=" + s.Address, "DRONE_RPC_SECRET=" + s.Secret}
}

// Dial is the DialContext for an http.Transport that reaches the server, in memory or not.
func (s *Server) Dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	return s.site.network.dial(ctx, protocol, address)
}

// Secrets gives every value that the server has been trusted with.
func (s *Server) Secrets() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Concat([]string{s.Secret, s.Netrc.Password}, s.CloneTokens(), s.secrets)
}

// Builds returns the builds that were pushed, oldest first.
func (s *Server) Builds() []*Build {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.builds)
}

// Stop kills the server. Until Resume, a runner's connections are cut.
func (s *Server) Stop() { s.backend.stop() }

// Resume starts a stopped server, which has its builds but has lost its live logs.
func (s *Server) Resume() {
	s.t.Helper()
	address, err := s.backend.start()
	s.must("start the Drone server", err)
	s.proxy.upstream.Store(&address)
}

// Restart is Stop, then Resume.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.Resume()
}

func (s *Server) must(what string, err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("cannot %s: %v", what, err)
	}
}
