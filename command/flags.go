package command

import (
	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/worktree"
)

const defaultFile = ".drone.yml"

// pipelineFlags are the arguments of the commands that read a pipeline's file.
type pipelineFlags struct {
	file, source     string
	include, exclude []string
	clone, cloneSet  bool
	// local is exec's --local, and dir its directory.
	local bool
	dir   string
	// runs is true for exec, which runs the pipeline.
	runs bool
	// checksAll is true for lint, which checks every pipeline of the file.
	checksAll bool
	settings  *settingFlags
	facts     *factFlags
	// checkout is set by load.
	checkout *worktree.Checkout
}

func addPipelineFlags(cmd *kingpin.CmdClause) *pipelineFlags {
	f := &pipelineFlags{runs: cmd.FullCommand() == "exec", checksAll: cmd.FullCommand() == "lint"}
	cmd.Arg("file", "The pipeline's file (default .drone.yml).").StringVar(&f.file)
	cmd.Flag("source", "The same as the argument.").Hidden().StringVar(&f.source)
	cmd.Flag("include", "Leave out all steps but this one. Repeatable.").PlaceHolder("STEP").StringsVar(&f.include)
	cmd.Flag("exclude", "Leave out this step. Repeatable.").PlaceHolder("STEP").StringsVar(&f.exclude)
	cmd.Flag("clone", "Have the clone step. That is the default, but for exec with neither --local nor --repo-http.").IsSetByUser(&f.cloneSet).BoolVar(&f.clone)
	cmd.Flag("spec", "Has no effect: compile always prints Kubernetes objects.").Hidden().Bool()
	f.facts = addFactFlags(cmd)
	f.settings = addSettingFlags(cmd)
	return f
}
