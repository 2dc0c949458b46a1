package kubelog

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

func TestAnAnswerThatIsNotReadStopsComingAtTheWindow(t *testing.T) {
	var sent atomic.Int64
	stalled := make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		defer close(stalled)
		control, piece := http.NewResponseController(w), make([]byte, 16<<10)
		for sent.Load() < 8*window {
			if sent.Load() >= window/2 {
				_ = control.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
			}
			if _, err := w.Write(piece); err != nil || control.Flush() != nil {
				return
			}
			sent.Add(int64(len(piece)))
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	access := &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	access.Wrap(LimitWindow)
	client, err := rest.HTTPClientFor(access)
	if err != nil {
		t.Fatal(err)
	}

	response, err := client.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()

	<-stalled
	if response.ProtoMajor != 2 || sent.Load() > window {
		t.Errorf("%d bytes came unread over %s", sent.Load(), response.Proto)
	}
}
