package policy

import (
	"path"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// Cache is the directories that last from build to build in every step.
type Cache struct {
	// Off is "cache: null". It also turns off the caches of tools and of image layers, which need no policy.
	Off bool
	// Paths are clean, and absolute or begin with "~/".
	Paths []string
	// Size is in bytes, for all of them. Zero leaves it to the runner.
	Size int64
}

// maxCachePaths keeps a pod quick to start, as the kubelet makes each mount of each container in turn.
const maxCachePaths = 16

func decodeCache(n yamldoc.Node) (c Cache) {
	c.Off = n.Clears()
	n.Fields(yamldoc.Fields{
		"paths": func(n yamldoc.Node) {
			if n.Len() > maxCachePaths {
				n.Errorf("there are %d, and the most is %d; name a directory that holds several", n.Len(), maxCachePaths)
				return
			}
			c.Paths = slices.DeleteFunc(yamldoc.List(n, decodeCachePath), func(dir string) bool { return dir == "" })
		},
		"size": yamldoc.Into(&c.Size, pipeline.DecodeCacheSize),
	})
	return c
}

func decodeCachePath(n yamldoc.Node) string {
	text := strings.TrimSpace(n.Text())
	if rest, found := strings.CutPrefix(text, "$HOME/"); found {
		text = "~/" + rest
	}
	switch dir := path.Clean(text); {
	case dir == "/" || !path.IsAbs(dir) && !strings.HasPrefix(dir, "~/"):
		n.Errorf("%s is not a directory that can be cached; write one below / or ~, such as /go/pkg or ~/.npm", yamldoc.Quote(text))
	case slices.Contains([]string{"/run", "/var", "/var/run", "/dev", "/proc", "/sys"}, dir), strings.HasPrefix(dir, "/run/drone"):
		n.Errorf("%s belongs to the system or the runner; choose another path", yamldoc.Quote(text))
	default:
		return dir
	}
	return ""
}
