package dronetest

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drone/drone-go/drone"
)

const repoAPI = "/api/repos/" + Slug

var errNotFound = errors.New("not found")

// realServer runs the real Drone server, with gogs as its git host.
type realServer struct {
	binary, dataSource, token string
	site                      site
	gogs                      *gogs
	client                    *http.Client
	address                   atomic.Pointer[string]
	secrets                   map[string]bool

	mu     sync.Mutex
	kill   func()
	active bool
}

func newRealServer(binary, dataSource string, site site, gogs *gogs) *realServer {
	return &realServer{
		binary: binary, dataSource: dataSource, token: rand.Text(), site: site, gogs: gogs,
		client:  &http.Client{Timeout: time.Minute, Transport: &http.Transport{}},
		secrets: map[string]bool{},
		kill:    func() {},
	}
}

func (g *realServer) start() (address string, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for range 3 { // someone else may take the port first
		address, err = g.launch()
		if err == nil {
			return address, g.activate()
		}
	}
	return "", err
}

func (g *realServer) launch() (string, error) {
	address, err := FreeAddress()
	if err != nil {
		return "", err
	}
	g.address.Store(&address)
	var log bytes.Buffer
	cmd := exec.Command(g.binary)
	cmd.Env, cmd.Stdout, cmd.Stderr = g.environ(address), &log, &log
	DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return "", fmt.Errorf("%s: %w", BinaryVariable, err)
	}
	var (
		waiter sync.WaitGroup
		exited atomic.Bool
	)
	waiter.Go(func() { _ = cmd.Wait(); exited.Store(true) })
	// A gentle stop would wait for the runners' long polls.
	g.kill = func() { _ = cmd.Process.Kill(); waiter.Wait() }

	eventually(Patience, func() bool {
		err = g.call(http.MethodGet, "/api/user", nil, nil)
		return err == nil || exited.Load()
	})
	if err != nil {
		g.kill()
		return "", fmt.Errorf("%w\n%s", err, &log)
	}
	return address, nil
}

func (g *realServer) environ(address string) []string {
	database, _ := chosenDatabase()
	gitHost := []string{
		"DRONE_GOGS_SERVER=" + g.site.gitURL,
		"DRONE_GIT_USERNAME=" + g.site.credentials.static.Login,
		"DRONE_GIT_PASSWORD=" + g.site.credentials.static.Password,
	}
	if g.site.credentials.renewed {
		// Gitea has the API of Gogs, and OAuth too.
		gitHost = []string{"DRONE_GITEA_SERVER=" + g.site.gitURL, "DRONE_GITEA_CLIENT_ID=id", "DRONE_GITEA_CLIENT_SECRET=secret"}
	}
	return append([]string{
		"DRONE_SERVER_HOST=" + address,
		"DRONE_SERVER_PORT=" + address,
		"DRONE_RPC_SECRET=" + g.site.secret,
		"DRONE_CONVERT_PLUGIN_ENDPOINT=" + g.site.gitURL + "/convert",
		"DRONE_CONVERT_PLUGIN_SECRET=secret",
		"DRONE_CONVERT_PLUGIN_CACHE_SIZE=0",
		"DRONE_DATADOG_ENABLED=false",
		"DRONE_USER_CREATE=username:" + Owner + ",admin:true,token:" + g.token,
		"DRONE_DATABASE_DRIVER=" + string(database),
		"DRONE_DATABASE_DATASOURCE=" + g.dataSource,
	}, gitHost...)
}

func (g *realServer) activate() error {
	if g.active {
		return nil
	}
	g.active = true
	return errors.Join(g.call(http.MethodPost, "/api/user/repos", nil, nil), g.call(http.MethodPost, repoAPI, nil, nil))
}

func (g *realServer) stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.kill()
	g.client.CloseIdleConnections()
}

func (g *realServer) push(p push) (int64, error) {
	err := g.call(http.MethodPatch, repoAPI, drone.RepoPatch{Trusted: &p.trusted, Timeout: &p.minutes, Visibility: &p.visibility}, nil)
	for name, value := range p.secrets {
		err = errors.Join(err, g.setSecret(name, value))
	}
	if err != nil {
		return 0, err
	}
	var build drone.Build
	body, header := g.gogs.hook(p)
	if err := g.send(http.MethodPost, "/hook", header, body, &build); err != nil {
		return 0, err
	}
	if build.Number == 0 {
		return 0, errNoPipeline
	}
	return build.Number, nil
}

func (g *realServer) setSecret(name, value string) error {
	method, path := http.MethodPost, repoAPI+"/secrets"
	if g.secrets[name] {
		method, path = http.MethodPatch, path+"/"+name
	}
	g.secrets[name] = true
	return g.call(method, path, drone.Secret{Name: name, Data: value}, nil)
}

func (g *realServer) show(number int64) (*drone.Build, error) {
	var build drone.Build
	return &build, g.call(http.MethodGet, fmt.Sprintf("%s/builds/%d", repoAPI, number), nil, &build)
}

func (g *realServer) cancel(number int64) error {
	return g.call(http.MethodDelete, fmt.Sprintf("%s/builds/%d", repoAPI, number), nil, nil)
}

func (g *realServer) log(ref stepRef) ([]*drone.Line, error) {
	var lines []*drone.Line
	err := g.call(http.MethodGet, fmt.Sprintf("%s/builds/%d/logs/%d/%d", repoAPI, ref.build, ref.stage, ref.step), nil, &lines)
	if errors.Is(err, errNotFound) {
		return nil, nil
	}
	return append([]*drone.Line{}, lines...), err
}

func (g *realServer) card(ref stepRef) ([]byte, error) {
	var card json.RawMessage
	err := g.call(http.MethodGet, fmt.Sprintf("%s/cards/%d/%d/%d", repoAPI, ref.build, ref.stage, ref.step), nil, &card)
	if errors.Is(err, errNotFound) {
		return nil, nil
	}
	return card, err
}

func (g *realServer) call(method, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	return g.send(method, path, nil, body, out)
}

func (g *realServer) send(method, path string, header http.Header, body []byte, out any) error {
	request, err := http.NewRequest(method, "http://"+*g.address.Load()+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Authorization", "Bearer "+g.token)
	response, err := g.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s %s: %w", method, path, errNotFound)
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	case out == nil || len(answer) == 0:
		return nil
	}
	return json.Unmarshal(answer, out)
}
