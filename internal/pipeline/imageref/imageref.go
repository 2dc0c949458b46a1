// Package imageref reads the name of a container image.
package imageref

import (
	_ "crypto/sha256" // the reference package refuses a digest whose hash is not linked in
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// Ref is a parsed reference to an image.
type Ref struct {
	// Full has the registry, and a tag or a digest, as in docker.io/library/alpine:latest.
	Full string
	// Repository is as people write it, with no tag, as in alpine.
	Repository string
	// Registry, Path, Tag and Digest are the parts of Full.
	Registry, Path, Tag, Digest string

	Valid bool
	// Official is true of Docker's own images, which no pipeline publishes.
	Official bool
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

// maxLength is more than any reference has. It bounds the time, whatever a pipeline writes.
const maxLength = 1024

// Parse leaves text that is no reference as it is. The kubelet refuses it
// at the step's turn, so the steps before it still run.
func Parse(text string) Ref {
	text = strings.TrimSpace(text)
	invalid := Ref{Full: text, Repository: text, Path: text}
	if len(text) > maxLength {
		return invalid
	}
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return invalid
	}
	named = reference.TagNameOnly(named)
	r := Ref{Full: named.String(), Repository: reference.FamiliarName(named), Registry: reference.Domain(named), Path: reference.Path(named), Valid: true}
	r.Official = slices.Contains(officialImages, r.Repository)
	if tagged, ok := named.(reference.Tagged); ok {
		r.Tag = tagged.Tag()
	}
	if digested, ok := named.(reference.Digested); ok {
		r.Digest = digested.Digest().String()
	}
	return r
}

// IsLatest is true of an image with no digest, and that tag or none.
func (r Ref) IsLatest() bool { return r.Tag == "latest" && r.Digest == "" }

// Respell names the same image in other letters, if there are any: the kubelet
// restarts a container only when the text of its image changes. The name keeps its
// registry, as CRI-O refuses one without.
func (r Ref) Respell() string {
	if strings.HasPrefix(r.Full, "docker.io/") {
		return "index." + r.Full
	}
	if untagged, ok := strings.CutSuffix(r.Full, ":latest"); ok {
		return untagged
	}
	host, path, _ := strings.Cut(r.Full, "/")
	return strings.ToUpper(host) + "/" + path
}
