package compiler

import (
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// image is a parsed reference to an image.
type image struct {
	// full has the registry and a tag, as in docker.io/library/alpine:latest.
	full string
	// repository is as people write it, with no tag, as in alpine.
	repository string
	// path is the repository without its registry.
	path string

	valid bool
	// official is true of Docker's own images, which no pipeline publishes.
	official bool
	// latest is true of an image with no digest, and that tag or none.
	latest bool
}

// officialImages are those of Docker's that builds commonly use. A bare name proves
// nothing: a pipeline may build one on the node, or push it to the node's mirror.
// An image that is missing here only gets pulled at its step's turn.
var officialImages = strings.Fields(`
	almalinux alpine amazoncorretto amazonlinux archlinux bash buildpack-deps busybox caddy cassandra centos clojure composer
	consul couchdb dart debian docker eclipse-temurin elasticsearch elixir erlang fedora gcc golang gradle groovy haproxy haskell
	httpd ibm-semeru-runtimes influxdb jruby julia mariadb maven memcached mongo mono mysql nats neo4j nginx node openjdk
	oraclelinux perl php postgres pypy python r-base rabbitmq redis registry rockylinux ruby rust sapmachine solr swift tomcat
	traefik ubuntu vault wordpress zookeeper`)

// parseImage leaves text that is no reference as it is. The kubelet refuses it
// at the step's turn, so the steps before it still run.
func parseImage(text string) image {
	text = strings.TrimSpace(text)
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return image{full: text, repository: text, path: text}
	}
	full := reference.TagNameOnly(named).String()
	return image{
		full:       full,
		repository: reference.FamiliarName(named),
		path:       reference.Path(named),
		valid:      true,
		official:   slices.Contains(officialImages, reference.FamiliarName(named)),
		latest:     strings.HasSuffix(full, ":latest"),
	}
}

// respell names the same image in other letters, if there are any: the kubelet
// restarts a container only when the text of its image changes. The name keeps its
// registry, as CRI-O refuses one without.
func respell(full string) string {
	if strings.HasPrefix(full, "docker.io/") {
		return "index." + full
	}
	if untagged, ok := strings.CutSuffix(full, ":latest"); ok {
		return untagged
	}
	host, path, _ := strings.Cut(full, "/")
	return strings.ToUpper(host) + "/" + path
}
