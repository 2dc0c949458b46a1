package harness

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// APIProxy stands between a runner and the API server, so that a test can count,
// delay, refuse or cut its requests without troubling other tests.
//
//	api := h.APIProxy(harness.FullRole())
//	h.Daemon(api.Env)
//	api.On("attach pods", func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
//	api.Cut("watch pods")
//
// A kind of request is a verb and a resource, as in a Role: "update pods",
// "create secrets", "list events". A subresource stands as the verb: "log pods",
// "attach pods", "resize pods". The empty kind matches every request.
type APIProxy struct {
	// Env is the variable that sends a daemon through the proxy, and Kubeconfig the file that it names.
	Env, Kubeconfig string

	api      http.Handler
	mu       sync.Mutex
	hooks    []apiHook
	requests []*APIRequest
}

// APIRequest is a request that came to the proxy.
type APIRequest struct {
	Kind string
	URL  *url.URL
	At   time.Time

	cut context.CancelFunc // nil once the request is over
}

// An APIHook takes a request in place of the API server. It passes it on with next.ServeHTTP.
type APIHook func(w http.ResponseWriter, r *http.Request, next http.Handler)

type apiHook struct {
	kind   string
	handle APIHook
}

// APIProxy starts a proxy for an account with a role.
func (h *Harness) APIProxy(role Role) *APIProxy {
	h.t.Helper()
	p := &APIProxy{api: h.forwardToAPI(), Kubeconfig: filepath.Join(h.dir, randomName()+".kubeconfig")}
	p.Env = "DRONE_KUBERNETES_CONFIG=" + p.Kubeconfig
	// Over plain HTTP client-go would send no token.
	server := httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	h.afterRunners(func() {
		p.Cut("")
		server.CloseClientConnections()
		server.Close()
	})

	access, err := clientcmd.LoadFromFile(h.Kubeconfig(role))
	h.must("read a kubeconfig", err)
	for name := range access.Clusters {
		access.Clusters[name] = &clientcmdapi.Cluster{Server: server.URL, InsecureSkipTLSVerify: true}
	}
	h.must("write a kubeconfig", clientcmd.WriteToFile(*access, p.Kubeconfig))
	return p
}

// forwardToAPI adds no credentials of its own, and speaks HTTP/1.1, in which a connection can be upgraded.
func (h *Harness) forwardToAPI() http.Handler {
	h.t.Helper()
	target, err := url.Parse(h.Config.Host)
	h.must("read the API server's address", err)
	trust, err := rest.TLSConfigFor(rest.AnonymousClientConfig(h.Config))
	h.must("read the API server's certificate", err)
	transport := &http.Transport{TLSClientConfig: trust, MaxIdleConnsPerHost: 32}
	h.afterRunners(transport.CloseIdleConnections)
	return &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ErrorHandler:  func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
}

// On gives each later request of a kind to a hook. The hook that was added first sees it first.
func (p *APIProxy) On(kind string, hook APIHook) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hooks = append(p.hooks, apiHook{kind, hook})
}

// Requests returns the requests of a kind so far, those still open included.
func (p *APIProxy) Requests(kind string) (found []APIRequest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, request := range p.requests {
		if request.is(kind) {
			found = append(found, *request)
		}
	}
	return found
}

// Count is the number of Requests.
func (p *APIProxy) Count(kind string) int { return len(p.Requests(kind)) }

// Cut breaks the connections of the open requests of a kind, and gives their number.
func (p *APIProxy) Cut(kind string) (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, request := range p.requests {
		if request.is(kind) && request.cut != nil {
			request.cut()
			request.cut = nil
			count++
		}
	}
	return count
}

// Refuse answers a request as the API server does when it fails.
func Refuse(w http.ResponseWriter, code int32, reason metav1.StatusReason, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(code))
	_ = json.NewEncoder(w).Encode(metav1.Status{ // the runner may have hung up
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: message,
	})
}

func (p *APIProxy) serve(w http.ResponseWriter, r *http.Request) {
	ctx, cut := context.WithCancel(r.Context())
	defer cut()
	request := &APIRequest{Kind: kindOf(r), URL: r.URL, At: time.Now(), cut: cut}
	defer p.end(request)
	p.begin(request).ServeHTTP(w, r.WithContext(ctx))
}

// begin records a request, and gives the chain of hooks that it has to pass.
func (p *APIProxy) begin(request *APIRequest) http.Handler {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, request)
	chain := p.api
	for _, hook := range slices.Backward(p.hooks) {
		next := chain
		if request.is(hook.kind) {
			chain = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { hook.handle(w, r, next) })
		}
	}
	return chain
}

func (p *APIProxy) end(request *APIRequest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	request.cut = nil
}

func (r *APIRequest) is(kind string) bool { return kind == "" || kind == r.Kind }

func kindOf(r *http.Request) string {
	path, core := strings.CutPrefix(strings.Replace(r.URL.Path, "/apis/coordination.k8s.io/", "/api/", 1), "/api/v1/")
	if !core {
		return strings.ToLower(r.Method) + " " + r.URL.Path
	}
	parts := strings.Split(path, "/") // resource, name, subresource
	if parts[0] == "namespaces" && len(parts) > 2 {
		parts = parts[2:]
	}
	verb := map[string]string{"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}[r.Method]
	switch {
	case len(parts) > 2:
		verb = parts[2]
	case r.URL.Query().Get("watch") == "true":
		verb = "watch"
	case verb == "get" && len(parts) == 1:
		verb = "list"
	}
	return verb + " " + parts[0]
}
