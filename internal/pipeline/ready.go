package pipeline

import (
	"cmp"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func decodeReady(n node) Ready {
	var r Ready
	n.Fields(fields{
		"port":    yamldoc.Into(&r.Port, decodePort),
		"http":    yamldoc.Optional(&r.HTTP, decodeHTTPCheck),
		"command": text(&r.Command),
		"timeout": yamldoc.Into(&r.Timeout, decodeWait),
	})
	checks := 0
	for _, set := range []bool{!n.Get("port").IsNull(), r.HTTP != nil, n.Get("command").IsList() || strings.TrimSpace(r.Command) != ""} {
		if set {
			checks++
		}
	}
	if n.IsMapping() && checks != 1 {
		n.Errorf("needs exactly one of port, http and command, such as \"port: 5432\"")
	}
	r.Timeout = cmp.Or(r.Timeout, DefaultReadyTimeout)
	return r
}

func decodePort(n node) int32 {
	return int32(n.Int(1, 65535))
}

func decodeHTTPCheck(n node) HTTPCheck {
	var h HTTPCheck
	n.Fields(fields{"port": yamldoc.Into(&h.Port, decodePort), "path": text(&h.Path)})
	if n.IsMapping() && n.Get("port").IsNull() {
		n.Errorf("needs a port, such as \"port: 8080\"")
	}
	h.Path = "/" + strings.TrimPrefix(h.Path, "/")
	return h
}

func decodeWait(n node) time.Duration {
	word := n.Text()
	if word == "" {
		return 0
	}
	timeout, ok := quantity.ParseSeconds(word)
	if !ok || timeout == 0 {
		n.Errorf("%s is not a time to wait; write seconds, such as 90, or a duration, such as 5m", yamldoc.Quote(word))
	}
	return timeout
}
