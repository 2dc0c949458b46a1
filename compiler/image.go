package compiler

import (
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

	valid, official, pinned bool
}

// parseImage leaves text that is no reference as it is. The kubelet refuses it
// at the step's turn, so the steps before it still run.
func parseImage(text string) image {
	text = strings.TrimSpace(text)
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return image{full: text, repository: text, path: text}
	}
	_, pinned := named.(reference.Digested)
	return image{
		full:       reference.TagNameOnly(named).String(),
		repository: reference.FamiliarName(named),
		path:       reference.Path(named),
		valid:      true,
		official:   strings.HasPrefix(named.Name(), "docker.io/library/"),
		pinned:     pinned,
	}
}

// respell names the same image in other letters, if there are any: the kubelet
// restarts a container only when the text of its image changes.
func respell(full string) string {
	if short, ok := strings.CutPrefix(full, "docker.io/"); ok {
		return short
	}
	if untagged, ok := strings.CutSuffix(full, ":latest"); ok {
		return untagged
	}
	host, path, _ := strings.Cut(full, "/")
	return strings.ToUpper(host) + "/" + path
}
