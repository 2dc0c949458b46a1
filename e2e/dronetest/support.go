package dronetest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// T is the part of *testing.T that is needed here. Main gives one to a program.
type T interface {
	Helper()
	Name() string
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// Patience is how long a wait lasts before it fails the test. It is no measure
// of speed: it has to hold on a machine that is busy with other tests.
const Patience = 2 * time.Minute

// Until waits for a condition, and fails the test if it does not come within Patience.
func Until(t T, what string, done func() bool) {
	t.Helper()
	Within(t, Patience, what, done)
}

// Within is Until with another limit.
func Within(t T, limit time.Duration, what string, done func() bool) {
	t.Helper()
	if !eventually(limit, done) {
		t.Fatalf("waited %v in vain for %s", limit, what)
	}
}

func eventually(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Serve serves HTTP until the test ends, and gives the address that it got.
func Serve(t T, address string, handler http.Handler) string {
	t.Helper()
	return serveOn(t, tcp{}, address, handler)
}

func serveOn(t T, network network, address string, handler http.Handler) string {
	t.Helper()
	address, stop, err := serve(network, address, handler)
	if err != nil {
		t.Fatalf("cannot listen: %v", err)
	}
	t.Cleanup(stop)
	return address
}

// serve's stop cuts all connections and then waits for the handlers, so that
// none of them touches a test that has ended.
func serve(network network, address string, handler http.Handler) (bound string, stop func(), err error) {
	listener, err := network.listen(address)
	if err != nil {
		return "", nil, err
	}
	var (
		busy    sync.RWMutex
		stopped bool
	)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		busy.RLock()
		defer busy.RUnlock()
		if !stopped {
			handler.ServeHTTP(w, r)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().String(), func() {
		_ = server.Close()
		busy.Lock()
		defer busy.Unlock()
		stopped = true
	}, nil
}

// The kernel hands out ports from 32768 up, so it gives none of these to another
// listener before the program that is meant to have it has started.
const firstPort, ports = 10_000, 20_000

var (
	portOffset = rand.IntN(ports) // apart from other processes' tests
	portsGiven atomic.Int32
)

// FreeAddress returns a loopback address on which nothing listens, and which no other test gets.
func FreeAddress() (address string, err error) {
	for range 100 {
		address = fmt.Sprint("127.0.0.1:", firstPort+(portOffset+int(portsGiven.Add(1)))%ports)
		var listener net.Listener
		listener, err = net.Listen("tcp", address)
		if err == nil {
			return address, listener.Close()
		}
	}
	return "", err
}
