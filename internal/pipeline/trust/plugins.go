package trust

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// systemDir matches where an image keeps the programs, libraries, settings and Docker's data
// that a workspace, and with it the repository's files, could cover.
var systemDir = regexp.MustCompile(`^/(usr|usr/local)$|^/((usr/|usr/local/)?(s?bin|lib[^/]*)|etc|root|(var/)?run|var/lib/docker)(/|$)`)

// howSteered says how the pipeline could make a plugin run the repository's programs, or is "".
func (r Rules) howSteered(s Step) string {
	switch variable := cmp.Or(r.steeringVariable(s.Variables, s.Workspace), s.SharedSteering); {
	case variable != "":
		return describeVariable(s, variable)
	case len(s.Source.Volumes) > 0:
		return "it mounts volumes"
	case s.Source.Ready != nil && s.Source.Ready.Command != "":
		return "its readiness check runs a command"
	case systemDir.MatchString(s.Workspace):
		return "the workspace covers " + s.Workspace
	}
	return ""
}

func describeVariable(s Step, name string) string {
	if _, isSetting := s.Source.Settings[name]; isSetting {
		return "of its setting " + strings.ToLower(strings.TrimPrefix(name, "PLUGIN_"))
	}
	return "its environment has " + name
}

var (
	// choosesPrograms matches the variables that choose what any program runs or loads.
	choosesPrograms = regexp.MustCompile(`^(PATH|HOME|ENV|BASH_ENV|LD_.*|DOCKER_HOST|DOCKER_OPTS|XDG_RUNTIME_DIR)$`)
	// choosesHelpers matches those with which the plugins, and the tools that they
	// call, load further variables or a file that can name a program.
	choosesHelpers = regexp.MustCompile(`^(` + strings.Join([]string{
		`PLUGIN_ENV_FILE`,
		`DOCKER_(CONFIG|CONTEXT|CLI_PLUGIN_.*)`, `DOCKERD_.*`, `BUILDX_(CONFIG|BUILDER)`, `BUILDKIT_HOST`, `XDG_(CONFIG|DATA)_.*`,
		`AWS_(CONFIG|SHARED_CREDENTIALS)_FILE`, `GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES`,
		`GIT_(CONFIG.*|EXEC_PATH|TEMPLATE_DIR|SSH|SSH_COMMAND|PROXY_COMMAND|ASKPASS)`, `SSH_ASKPASS`,
		`XTABLES_LIBDIR`, `MODPROBE_OPTIONS`, `GCONV_PATH`, `OPENSSL_(CONF|MODULES|ENGINES)`, `SHELLOPTS`,
	}, "|") + `)$`)
)

// SharedSteering is steeringVariable for the variables that all steps get. They may be many, so it is asked once for a stage.
// The pod's annotations count too: they are in /run/drone/env, which many plugins load over their environment.
func (r Rules) SharedSteering(workspace string) string {
	return cmp.Or(
		r.steeringVariable(r.Pipeline.Environment, workspace),
		r.steeringVariable(r.Params, workspace),
		r.steeringVariable(r.Metadata().Annotations, workspace),
	)
}

// steeringVariable names the first variable with which the pipeline could have
// the plugin run a program of the repository's, or is "".
func (r Rules) steeringVariable(variables map[string]string, workspace string) string {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if choosesPrograms.MatchString(name) || (r.Level() != Trusted && steersPlugin(name, variables[name], workspace)) {
			return name
		}
	}
	return ""
}

func steersPlugin(name, value, workspace string) bool {
	switch name {
	case "PLUGIN_CONFIG", "DOCKER_PLUGIN_CONFIG":
		return namesPrograms(value)
	case "PLUGIN_STORAGE_PATH":
		return value != "" && !startsEmpty(path.Clean(value), workspace)
	}
	return choosesHelpers.MatchString(name)
}

// namesPrograms is true of a Docker config.json that names programs by their path.
func namesPrograms(dockerConfig string) bool {
	var config struct {
		CLIPluginsExtraDirs []string
		CredsStore          string
		CredHelpers         map[string]string
	}
	// Docker too uses what it could decode of a faulty file.
	_ = json.NewDecoder(bytes.NewReader(text.Decode([]byte(dockerConfig)))).Decode(&config)
	helpers := slices.AppendSeq([]string{config.CredsStore}, maps.Values(config.CredHelpers))
	return len(config.CLIPluginsExtraDirs) > 0 || slices.ContainsFunc(helpers, func(name string) bool { return strings.Contains(name, "/") })
}

var scratchDir = regexp.MustCompile(`^/(var/lib|drone|tmp)/[^/]+$`)

// startsEmpty is true of a directory for Docker's data that the repository
// cannot have filled. Docker starts the containers that it finds there.
func startsEmpty(dir, workspace string) bool {
	return scratchDir.MatchString(dir) && !strings.HasPrefix(dir+"/", workspace+"/") && !strings.HasPrefix(workspace, dir+"/")
}
