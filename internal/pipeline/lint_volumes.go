package pipeline

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

func isInternalVolume(name string) bool {
	return slices.Contains([]string{"workspace", "_workspace", "_docker_socket", "_status", "_addons", "_scripts"}, name)
}

var driveLetter = regexp.MustCompile(`^[a-zA-Z]:`)

// canonical returns a path of the container in one spelling. The kubelet makes a
// relative path absolute, and Windows has drives and ignores case.
func (l *linter) canonical(p string) string {
	if l.Platform.OS == "windows" {
		p = strings.ToLower(strings.ReplaceAll(driveLetter.ReplaceAllString(p, ""), `\`, "/"))
	}
	return path.Clean("/" + p)
}

// reservedDir returns the runner's directory that holds the path, or "".
func (l *linter) reservedDir(p string) string {
	for _, dir := range []string{"/run/drone", "/run/drone-scripts"} {
		if strings.HasPrefix(l.canonical(p)+"/", dir+"/") {
			return dir
		}
	}
	return ""
}

func (l *linter) checkVolumes() {
	for _, v := range l.Volumes {
		switch {
		case v.Name == "":
			l.refuse(v.Place, "name", "a volume has no name; add one, such as \"name: cache\"")
		case isInternalVolume(v.Name):
			l.refuse(v.Place, "name", "the name belongs to one of the runner's own volumes; choose another")
		case v.Host != nil && v.Host.Path == "":
			l.refuse(v.Place, "host", "host: there is no path; add the path on the node")
		case v.Claim != nil && v.Claim.Name == "", v.ConfigMap != nil && v.ConfigMap.Name == "", v.Secret != nil && v.Secret.Name == "":
			l.refuse(v.Place, v.sources()[0], "%s: there is no name; add the name of the object in the build's namespace", v.sources()[0])
		}
	}
}

func (l *linter) checkMounts() {
	hasSource := map[string]bool{}
	for _, v := range l.Volumes {
		hasSource[v.Name] = len(v.sources()) > 0
	}
	for _, s := range l.allSteps() {
		taken := map[string]bool{}
		for _, m := range s.Volumes {
			l.checkReserved(m)
			// Other mounts never reach the pod, so Kubernetes cannot refuse them.
			if hasSource[m.Name] {
				l.checkMountPaths(m, taken)
			}
		}
	}
}

func (l *linter) checkReserved(m Mount) {
	if isInternalVolume(m.Name) {
		l.refuse(m.Place, "name", "volumes: the name %q belongs to one of the runner's own volumes; choose another", m.Name)
	}
	if dir := l.reservedDir(m.Path); dir != "" {
		l.refuse(m.Place, "path", "volumes: nothing can be mounted at or under %s, which belongs to the runner; choose another path", dir)
	}
}

func (l *linter) checkMountPaths(m Mount, taken map[string]bool) {
	switch {
	case m.Path == "":
		l.refuse(m.Place, "path", "volumes: the mount of %s has no path; add one, such as \"path: /cache\"", yamldoc.Quote(m.Name))
	case taken[m.Path]:
		l.refuse(m.Place, "path", "volumes: two volumes are mounted at %s; give each its own path", yamldoc.Quote(m.Path))
	case path.IsAbs(m.SubPath) || slices.Contains(strings.Split(m.SubPath, "/"), ".."):
		l.refuse(m.Place, "sub_path", "volumes: sub_path %s leaves the volume; write a relative path without \"..\"", yamldoc.Quote(m.SubPath))
	}
	taken[m.Path] = true
}
