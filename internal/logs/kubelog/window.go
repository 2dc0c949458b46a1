package kubelog

import (
	"net/http"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// window is how much of one answer may wait in memory. Go's default is 4 MiB,
// which each step's log fills whenever the runner reads slower than the nodes send.
const window = 128 << 10

// LimitWindow is for rest.Config.Wrap, before any other wrapper and any request.
// It sets the HTTP/2 window of the transport that client-go has made.
func LimitWindow(rt http.RoundTripper) http.RoundTripper {
	switch inner := rt.(type) {
	case *http.Transport:
		// Clients share transports, so this one may be in use, and then has its window.
		if inner.HTTP2 == nil && rt != http.DefaultTransport {
			inner.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: window}
		}
	case utilnet.RoundTripperWrapper:
		LimitWindow(inner.WrappedRoundTripper())
	}
	return rt
}
