package compiler

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

const resolverVolume = "resolver"

// addResolverFiles gives the steps of a Docker pipeline their own /etc/hosts and /etc/resolv.conf where the pod's will not do.
// Those hold for all containers, and take no name with an underscore. An init container writes the files, so that they have
// the pod's address and stay writable. The clone step gets none, so a pipeline has no say in where its credentials go.
func addResolverFiles(d *draft) error {
	if !d.isDocker() || d.onWindows() {
		return nil
	}
	var files []script.ResolverFile
	var containers []string
	services := serviceHosts(d)
	for _, s := range d.steps {
		containers = append(containers, s.Container)
		add := func(kind, lines string) {
			if path := "/etc/" + kind; !s.isClone && !s.mountsAt(path) {
				name := kind + "-" + strconv.Itoa(s.Number)
				files = append(files, script.ResolverFile{Name: name, Lines: lines})
				s.mount(corev1.VolumeMount{Name: resolverVolume, SubPath: name, MountPath: path})
			}
		}
		if own := hostsLines(s.source.Resolver); own != "" || services != "" {
			add("hosts", own)
		}
		if own := resolverLines(s.source.Resolver); own != "" {
			add("resolv.conf", own)
		}
	}
	if len(files) == 0 {
		return nil
	}
	writer := initContainer(d, resolverVolume, containers, d.steps[0].container.Resources, corev1.VolumeMount{Name: resolverVolume, MountPath: script.ResolverDir})
	for _, word := range script.WriteResolverFiles(services, files) {
		if err := checkArgument(0, word); err != nil {
			return d.Pipeline.Place.Problem("steps", "a step's extra_hosts, dns or dns_search take 128 KiB or more; list fewer")
		}
		writer.Command = append(writer.Command, escape(word))
	}
	d.addVolume(resolverVolume, emptyDir())
	d.pod.Spec.InitContainers = append(d.pod.Spec.InitContainers, writer)
	return nil
}

// serviceHosts has the names that no host alias can spell. Capitals count, since musl tells them apart.
func serviceHosts(d *draft) string {
	var lines strings.Builder
	for _, s := range d.steps {
		if s.Detached && pipeline.FitsHostsFile(s.Name) && len(validation.IsDNS1123Subdomain(s.Name)) > 0 {
			lines.WriteString("127.0.0.1\t" + strings.Join(slices.Compact([]string{s.Name, strings.ToLower(s.Name)}), " ") + "\n")
		}
	}
	return lines.String()
}

func hostsLines(r pipeline.Resolver) string {
	var lines strings.Builder
	for _, host := range r.Hosts {
		lines.WriteString(host.Address.String() + "\t" + host.Name + "\n")
	}
	return lines.String()
}

func resolverLines(r pipeline.Resolver) string {
	var lines strings.Builder
	for _, server := range r.Servers {
		lines.WriteString("nameserver " + server.String() + "\n")
	}
	if len(r.Searches) > 0 {
		lines.WriteString("search " + strings.Join(r.Searches, " ") + "\n")
	}
	return lines.String()
}
