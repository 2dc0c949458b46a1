package pipeline

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/drone/runner-go/container"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// dialect reads the keys that only a Docker pipeline has, and those to which drone-runner-docker gives another
// meaning. It says the same in a Pipeline's terms, and refuses what one pod cannot do. The other keys are shared.
//
//	docker.go        the pipeline's own keys, and volumes
//	docker_step.go   a step's program, user and memory
//	docker_names.go  a step's network, and how it resolves names
//	socket.go        the host's docker.sock
type dialect struct {
	windows bool
	// devices has the names of the volumes that are devices of the host, and onDisk those of the temp volumes that are not in memory.
	devices, onDisk map[string]bool
}

func newDialect(root node) dialect {
	d := dialect{windows: root.Get("platform").Peek("os") == "windows", devices: map[string]bool{}, onDisk: map[string]bool{}}
	for _, v := range items(root.Get("volumes")) {
		if strings.HasPrefix(v.Get("host").Peek("path"), "/dev/") {
			d.devices[v.Peek("name")] = true
		}
		if temp := v.Get("temp"); temp.IsMapping() && temp.Peek("medium") != "memory" {
			d.onDisk[v.Peek("name")] = true
		}
	}
	return d
}

// pipelineFields take the place of the shared ones.
func (d dialect) pipelineFields(p *Pipeline) fields {
	return fields{
		"services":  yamldoc.ListInto(&p.Services, func(n node) *Step { return d.decodeStep(n, "service") }),
		"steps":     yamldoc.ListInto(&p.Steps, func(n node) *Step { return d.decodeStep(n, "step") }),
		"volumes":   yamldoc.ListInto(&p.Volumes, d.decodeVolume),
		"workspace": p.decodeDockerWorkspace,
		"resources": p.decodeDockerResources,
	}
}

// defaultPlatform fills in what the Drone server assumes when it picks a Docker runner.
func (p *Pipeline) defaultPlatform() {
	if p.Type == Docker {
		p.Platform.OS, p.Platform.Arch = cmp.Or(p.Platform.OS, "linux"), cmp.Or(p.Platform.Arch, "amd64")
	}
}

// decodeDockerResources drops the limits that Lint would refuse, since the Docker runner runs such a file.
func (p *Pipeline) decodeDockerResources(n node) {
	p.decodeResources(n)
	if p.Resources.Limits != (quantity.Amounts{}) {
		n.Get("limits").Notef("has no effect on a whole pipeline; set limits on its steps")
		p.Resources.Limits = quantity.Amounts{}
	}
}

// mayLeaveBase matches a path with which the repository's files could cover those of an isolated clone step. That step has
// another base, so a path that comes back into its own is no exception. And drone/git lets its shell split and expand the path.
var mayLeaveBase = regexp.MustCompile(`\.\\*\.|[*?[]`)

// decodeDockerWorkspace reads base, which the steps share, and path, which is where the source is in it.
func (p *Pipeline) decodeDockerWorkspace(n node) {
	var base, dir string
	n.Fields(fields{"base": text(&base), "path": text(&dir)})
	if base == "" && path.IsAbs(dir) {
		base, dir = dir, ""
	}
	root := path.Join("/", cmp.Or(base, DefaultWorkspace))
	switch source := path.Join(root, dir); {
	case container.IsRestrictedVolume(source):
		p.Workspace = source // for the compiler to replace, as the Docker runner does
	case container.IsRestrictedVolume(root), root == "/usr":
		n.Get("base").Errorf("an empty volume at %s would hide the image's own files; remove base, and write \"path: %s\"", root, yamldoc.KeyLabel(source))
	case mayLeaveBase.MatchString(dir):
		n.Get("path").Errorf("%s could lead out of %s; write a path without \"..\", *, ? and [", yamldoc.Quote(dir), yamldoc.Quote(root))
	default:
		p.Workspace, p.SourceDir = base, dir
	}
}

func (d dialect) decodeVolume(n node) *Volume {
	v := decodeVolume(n)
	n = n.Called("volume", v.Name)
	d.readSocket(v, n)
	if v.Temp != nil {
		v.Temp.Memory = v.Temp.Memory && isLowerCase(n.Get("temp").Get("medium"))
		if !v.Temp.Memory && v.Temp.SizeLimit > 0 {
			n.Get("temp").Get("size_limit").Notef("has no effect on a volume on disk in a Docker pipeline; remove it")
			v.Temp.SizeLimit = 0
		}
	}
	if v.Host != nil && v.Host.Path != "" && !path.IsAbs(v.Host.Path) && !d.windows {
		n.Get("host").Get("path").Errorf("%s is not an absolute path, and a node has no named volumes of Docker's; "+
			"write \"cache: {}\" in place of host for a directory that lasts, or a path that starts with /", yamldoc.Quote(v.Host.Path))
	}
	return v
}

// isLowerCase notes a word that is not, since the Docker runner takes it letter for letter.
func isLowerCase(n node) bool {
	word := n.Text()
	if word == strings.ToLower(word) {
		return true
	}
	n.Notef("%s has no effect in a Docker pipeline; write %s", yamldoc.Quote(word), yamldoc.Quote(strings.ToLower(word)))
	return false
}

// readMounts splits off what follows a colon in a mount's path, as in /etc/ssl:ro. The Docker runner hands it to Docker as it is.
func (d dialect) readMounts(s *Step, step node) {
	if d.windows {
		return
	}
	for i, n := range step.Get("volumes").Items() {
		m := &s.Volumes[i]
		dir, options, _ := strings.Cut(m.Path, ":")
		at := n.Get("path")
		for option := range strings.SplitSeq(options, ",") {
			switch option {
			case "ro":
				m.ReadOnly = true
			case "", "rw", "z", "Z", "nocopy", "private", "rprivate", "cached", "delegated", "consistent":
			default:
				at.Errorf("a mount in a pod cannot have the option %s; write only the path in the step, with :ro if it is to be read-only", yamldoc.Quote(option))
			}
		}
		if d.onDisk[m.Name] && holdsPrograms.MatchString(path.Clean(dir)) && !strings.Contains(options, "nocopy") {
			at.Notef("the volume hides the image's files in %s, which Docker would copy into it; mount it at a directory that the image leaves empty", path.Clean(dir))
		}
		m.Path = dir
	}
}

// holdsPrograms matches the directories whose files an image, or the official one of a language, cannot do without.
var holdsPrograms = regexp.MustCompile(`^/((usr/|usr/local/)?(s?bin|lib|lib64)|etc|usr|usr/local|usr/local/(cargo|rustup|go|lib/node_modules)|opt/conda)$`)

// readDevices makes a mount of each device. Only in a privileged container does a mount also give the right to open it.
func (d dialect) readDevices(s *Step, step node) {
	for _, n := range step.Get("devices").Items() {
		m := Mount{Place: n.Place()}
		n.Fields(fields{"name": text(&m.Name), "path": text(&m.Path)})
		switch {
		case !d.devices[m.Name]:
			n.Notef("has no effect, because %s is not a host volume under /dev; add that to the pipeline's volumes", yamldoc.Quote(m.Name))
		case !s.Privileged:
			n.Errorf("Kubernetes lets only a privileged step open a device of the node; add \"privileged: true\", " +
				"or ask a device plugin for it, as in \"resources: {limits: {nvidia.com/gpu: 1}}\"")
		case !slices.ContainsFunc(s.Volumes, func(other Mount) bool { return other.Name == m.Name && other.Path == m.Path }):
			s.Volumes = append(s.Volumes, m)
		}
	}
}
