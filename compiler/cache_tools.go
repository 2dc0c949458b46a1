package compiler

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// This file gives steps the caches that their pipeline has not asked for: those of common tools, and a policy's.
// A mount hides what the image has, and is made for a user that only the image knows. So the launcher links them where it can.

// toolCaches leaves out what a tool would use though it no longer suits: the programs that npx has installed,
// and the wheels that pip has built with other flags or libraries. npm's logs may have a command's secrets.
var toolCaches = []script.Link{
	{Tool: "go", Path: "$GOPATH/pkg/mod"},
	{Tool: "go", Path: "~/.cache/go-build"},
	{Tool: "npm", Path: "~/.npm/_cacache"},
	{Tool: "java", Path: "~/.m2/repository"}, // a project may bring its own Maven
	{Tool: "python", Path: "~/.cache/pip/http-v2"},
	{Tool: "python", Path: "~/.cache/pip/http"}, // before pip 23.3
}

// plainImages have none of those tools. A stage that uses no others is spared a claim, and the wait for its disk.
var plainImages = strings.Fields(`alpine bash busybox debian docker mariadb mongo mysql nginx postgres redis ubuntu
	alpine/git alpine/helm bitnami/kubectl curlimages/curl drone/git`)

// keepsDefaultCaches reports whether the stage gets the caches that nobody has to ask for.
func (d *draft) keepsDefaultCaches() bool {
	return d.Config.Cache.IsOn() && !d.policy().Cache.Off && !d.onWindows()
}

func (d *draft) getsToolCaches(s *step) bool {
	return d.keepsDefaultCaches() && !s.isClone && !s.isService && s.hasScript() && !slices.Contains(plainImages, imageref.Parse(s.Image).Repository)
}

// getsPolicyCaches leaves out the plugins that start Docker: they get their privileges only because the repository cannot give them files.
func (d *draft) getsPolicyCaches(s *step) bool {
	return !s.isClone && !s.isService && !d.onWindows() && (s.privileges == trust.Unprivileged || s.hasCommands() || s.source.Privileged)
}

// stepVolumes is what a step's mounts mean for the caches that it has not asked for.
type stepVolumes struct {
	// foreign has the paths of the volumes that get none, as their files are shared with others or last anyway.
	foreign []string
	// commands are the step's, and those of the steps with which it shares any other volume.
	commands       []string
	isRootReadOnly bool
}

// volumesOf takes the pod with the policy's patch. A cache may lie in a temp volume, such
// as one at /go, only if all who mount that are sure to have the same user and the same caches.
func (d *draft) volumesOf(s *step, pod *corev1.Pod) stepVolumes {
	container := pod.Spec.Containers[s.Number-1]
	context := cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
	volumes := stepVolumes{commands: s.commands(), isRootReadOnly: isTrue(context.ReadOnlyRootFilesystem)}
	for _, m := range container.VolumeMounts {
		if m.Name == plan.CacheVolume || strings.HasPrefix(m.MountPath, script.StatusDir) {
			continue
		}
		isOwn := m.Name != workspaceVolume && d.isEmptyVolume(m.Name)
		var commands []string
		for _, other := range d.steps {
			if isOwn && other != s && slices.ContainsFunc(other.container.VolumeMounts, func(o corev1.VolumeMount) bool { return o.Name == m.Name }) {
				isOwn, commands = d.areAlike(s, other), append(commands, other.commands()...)
			}
		}
		if isOwn {
			volumes.commands = slices.Concat(volumes.commands, commands)
		} else {
			volumes.foreign = append(volumes.foreign, absolute(m.MountPath))
		}
	}
	return volumes
}

func (d *draft) areAlike(a, b *step) bool {
	userA, _ := d.userOf(a)
	userB, _ := d.userOf(b)
	return a.image.Full == b.image.Full && ptr.Equal(userA, userB) && a.hasScript() == b.hasScript() && a.isService == b.isService
}

// addUnaskedCaches mounts those of the policy's paths that cannot be linked, and gives the links for the rest.
// Hidden has the mounts that lie over the image's own files.
func addUnaskedCaches(d *draft, s *step, volumes stepVolumes) (links []script.Link, hidden []string) {
	var wanted []script.Link
	for _, written := range onlyIf(d.getsPolicyCaches(s), d.policy().Cache.Paths) {
		if d.canLink(s, written) && !volumes.isRootReadOnly {
			wanted = append(wanted, script.Link{Tool: script.AnyTool, Path: written})
		} else {
			hidden = append(hidden, mountPolicyCache(d, s, written, volumes))
		}
	}
	for _, link := range append(wanted, onlyIf(d.getsToolCaches(s), toolCaches)...) {
		isListed := slices.ContainsFunc(links, func(other script.Link) bool { return other.Path == link.Path })
		if !isListed && !handlesDir(volumes.commands, link.Path) {
			link.Name = digest(link.Path)
			links = append(links, link)
		}
	}
	return links, distinct(hidden)
}

// canLink is false where the step's user may be unable to make the directory. A pipeline may rely on the policy for that.
func (d *draft) canLink(s *step, dir string) bool {
	if s.Token == "" || strings.Contains(dir, ":") {
		return false
	}
	isBelowAny := func(parents ...string) bool {
		return slices.ContainsFunc(parents, func(parent string) bool { return isBelow(dir, parent) })
	}
	return strings.HasPrefix(dir, "~/") || !d.isNonRoot(s) && isBelowAny("/go", "/root", "/home")
}

var (
	shellPart = regexp.MustCompile(`[^\n;&|]+`)
	// fileTool matches what treats a link, or a directory that exists, otherwise than it would without the cache.
	fileTool     = regexp.MustCompile(`\b(mkdir|ln|mv|tar|find|rsync|chown|chmod|git\s+clone|cp\s+-\w*[rRa]\w*)\s`)
	makesParents = regexp.MustCompile(`\bmkdir\s+(-\w*p|--parents)`)
	wordEnd      = regexp.MustCompile(`/?([\s"')]|$)`)
)

// rootNames has the ways to write the directory with which a link's path begins.
var rootNames = map[string][]string{"~": {"~", "$HOME", "${HOME}", "/root"}, "$GOPATH": {"$GOPATH", "${GOPATH}", "/go"}}

// handlesDir reports whether commands make, move, pack or give away a directory or one above it, as "mkdir ~/.m2" and "chown -R app /go" do.
func handlesDir(commands []string, dir string) bool {
	root, dir, _ := strings.Cut(dir, "/")
	isRoot := func(word string) bool { return slices.Contains(rootNames[root], word) }
	for _, part := range shellPart.FindAllString(strings.Join(commands, "\n"), -1) {
		if !fileTool.MatchString(part) || makesParents.MatchString(part) {
			continue
		}
		words := wordEnd.ReplaceAllString(part, " ")
		if slices.ContainsFunc(strings.Fields(words), isRoot) {
			return true
		}
		for name := dir; name != "."; name = path.Dir(name) {
			if strings.Contains(words, "/"+name+" ") {
				return true
			}
		}
	}
	return false
}

// mountPolicyCache gives each user a directory of its own, since a tool fails on files that it cannot write.
// Where no user is written, the image stands for it.
func mountPolicyCache(d *draft, s *step, written string, volumes stepVolumes) (hidden string) {
	dir, home := written, d.homeOf(s)
	if rest, inHome := strings.CutPrefix(written, "~/"); inHome {
		dir = onlyIf(home != "", path.Join(home, rest))
	}
	m, isInVolume := s.mountOf(dir)
	isForeign := slices.ContainsFunc(volumes.foreign, func(volume string) bool { return dir == volume || isBelow(dir, volume) })
	if dir == "" || isForeign || isInVolume && !d.isInTemp(dir, m) {
		return ""
	}
	user, _ := d.userOf(s)
	owner := cmp.Or(onlyIf(user == nil, s.image.Repository), formatID(user))
	s.mount(corev1.VolumeMount{Name: plan.CacheVolume, SubPath: cacheDir("path", written, owner), MountPath: dir})
	return onlyIf(!isInVolume, dir)
}
