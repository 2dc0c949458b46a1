package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// Platform is one for which the runner takes Docker pipelines.
type Platform struct {
	OS, Arch string
	// Flavour is platform.variant on Linux, and platform.version on Windows. Pipelines that name none are taken too.
	Flavour string
}

func (p Platform) String() string { return strings.TrimSuffix(p.OS+"/"+p.Arch+"/"+p.Flavour, "/") }

// Platforms is written linux/amd64,linux/arm/v7.
type Platforms []Platform

// platformShape has the words that the Drone server allows a Docker pipeline. No stage could match any other.
var platformShape = regexp.MustCompile(`^(linux|windows)/(amd64|arm64|arm|ppc64le|s390x)(?:/(\w+))?$`)

// Decode reads at least one platform.
func (p *Platforms) Decode(text string) error {
	const cure = "write linux or windows, a slash, and amd64, arm64, arm, ppc64le or s390x, as in linux/amd64,linux/arm64"
	var platforms Platforms
	for _, entry := range entries(text) {
		parts := platformShape.FindStringSubmatch(strings.ToLower(entry))
		if parts == nil {
			return fmt.Errorf("%q is not a platform that Drone knows; %s", entry, cure)
		}
		platform := Platform{OS: parts[1], Arch: parts[2], Flavour: parts[3]}
		if !slices.Contains(platforms, platform) {
			platforms = append(platforms, platform)
		}
	}
	if len(platforms) == 0 {
		return fmt.Errorf("%q names no platform; %s", text, cure)
	}
	*p = platforms
	return nil
}

// DockerPlatforms is empty unless the runner takes Docker pipelines.
func (r Runner) DockerPlatforms() Platforms {
	if r.Types.Has(pipeline.Docker) {
		return r.Platforms
	}
	return nil
}
