package compiler

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// mountLayers gives a daemon its part of the cache, and returns what it is to ask of its shim, or "" if it keeps no layers.
func mountLayers(d *draft, s *step, dirs layerDirs) string {
	clients := d.clientsOf(s)
	optsOut := func(client *step) bool { return !ptr.Deref(client.source.LayerCache, true) }
	if !d.canKeepLayers(s) || slices.ContainsFunc(clients, optsOut) {
		return ""
	}
	for _, client := range clients {
		if secret := d.secretInLayers(client); secret != "" && !isTrue(client.source.LayerCache) {
			client.warnf("Docker keeps no layers for the next build, as the secret in %s could stay in them; "+
				"pass it as a build secret, or give this step layer_cache: true if it stays out of every image", secret)
			return ""
		}
	}
	// The two kinds of daemon mark deleted files differently, and a confined one must not write what a privileged one reads.
	kind := cmp.Or(onlyIf(s.privileges == trust.Privileged, "privileged"), "confined")
	s.mount(corev1.VolumeMount{Name: plan.CacheVolume, SubPath: cacheDir("layers", kind), MountPath: script.LayersDir})
	// The other half is for the other caches, and for what a build adds before its daemon is tidied.
	return script.LayersRequest(dirs.lend(d, s), int64(d.Config.Cache.Size)/2, d.Name)
}

func (d *draft) canKeepLayers(s *step) bool {
	switch {
	case !d.keepsDefaultCaches():
		return false
	case s.hasCommands() && !s.Detached: // it ends without stopping its daemon, which then cannot be tidied
		return false
	}
	hasOwnData := s.hasMountAround(script.DockerDataDir) || strings.Contains(s.Image, "rootless") ||
		cmp.Or(d.valueOf(s, "PLUGIN_STORAGE_PATH"), script.DockerDataDir) != script.DockerDataDir
	return !hasOwnData && !s.hasMountAround(script.LayersDir)
}

// layerDirs has the daemon that each directory of layers was last lent to.
type layerDirs map[string]*step

// lend names a daemon's directory. Plugins that build the same Dockerfile share one, such as a
// dry run and the push that follows it, unless they may run at once.
func (l layerDirs) lend(d *draft, s *step) string {
	subject := s.Name
	if !s.Detached {
		subject = cmp.Or(d.valueOf(s, "PLUGIN_DOCKERFILE"), "Dockerfile") + "\x00" + cmp.Or(d.valueOf(s, "PLUGIN_CONTEXT"), ".")
	}
	for number := 1; ; number++ {
		dir := digest(s.image.Full+"\x00"+subject) + "-" + strconv.Itoa(number)
		if last := l[dir]; last == nil || !last.Detached && s.ancestors.Has(last.Number) {
			l[dir] = s
			return dir
		}
	}
}

// valueOf returns one of a step's variables, whether it is its own, a secret or shared.
func (d *draft) valueOf(s *step, name string) string {
	if value, isOwn := s.variables[name]; isOwn {
		return cmp.Or(value.Text, d.Secrets[value.Secret].Value)
	}
	return d.shared[name]
}

// clientsOf returns the steps that may use a daemon, which include its own.
func (d *draft) clientsOf(daemon *step) []*step {
	return slices.DeleteFunc(slices.Clone(d.steps), func(s *step) bool {
		return s != daemon && (!daemon.Detached || s.isClone || !d.mayReach(s, daemon))
	})
}

// mayReach is true of a step that has the daemon's socket or address, or a client that would guess it.
func (d *draft) mayReach(s, daemon *step) bool {
	if daemon.servesSocket {
		return s.hasSocket()
	}
	sharesVolume := func(m corev1.VolumeMount) bool {
		isOfPipeline := strings.HasPrefix(m.Name, volumePrefix)
		return isOfPipeline && slices.ContainsFunc(daemon.container.VolumeMounts, func(other corev1.VolumeMount) bool { return other.Name == m.Name })
	}
	namesDocker := func(text string) bool { return strings.Contains(strings.ToLower(text), "docker") }
	return slices.ContainsFunc(s.container.VolumeMounts, sharesVolume) || d.valueOf(s, "DOCKER_HOST") != "" ||
		s.hasCommands() && (namesDocker(s.source.Image) || slices.ContainsFunc(s.commands(), namesDocker))
}
