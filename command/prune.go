package command

import (
	"fmt"

	"github.com/alecthomas/kingpin/v2"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/orphans"
)

type pruneFlags struct {
	orphans.Search
	dryRun     bool
	kubeconfig string
}

func registerPrune(app *kingpin.Application, s streams) {
	cmd := app.Command("prune", "End the stages that no runner holds, and remove their pods.")
	f := &pruneFlags{}
	cmd.Flag("dry-run", "Only list them.").BoolVar(&f.dryRun)
	cmd.Flag("namespace", "Where to look, instead of where the daemon would. Repeatable.").PlaceHolder("NAME").StringsVar(&f.Namespaces)
	cmd.Flag("old-runner", "Also remove the old runner's pods, with their Secrets and per-stage namespaces.").BoolVar(&f.OldRunner)
	cmd.Flag("older-than", "The age from which a pod of the old runner counts as left behind.").Default("24h").DurationVar(&f.OlderThan)
	cmd.Flag("kubeconfig", "The kubeconfig file.").PlaceHolder("FILE").StringVar(&f.kubeconfig)
	cmd.Action(func(*kingpin.ParseContext) error { return prune(s, f) })
}

// load reads the settings as the daemon does, to look in its namespaces. With no Drone server only the pods
// of exec can be recognised, so it then uses kubectl's namespace, as exec does.
func (f *pruneFlags) load() (*config.Config, error) {
	cfg, err := config.Load(withKubeconfig(f.kubeconfig))
	if err != nil || cfg.RequireServer() == nil || f.OldRunner {
		return cfg, err
	}
	return loadAsKubectl(withKubeconfig(f.kubeconfig))
}

func prune(s streams, f *pruneFlags) error {
	cfg, err := f.load()
	if err != nil {
		return err
	}
	cfg.UI.Disable = true
	if cfg.RequireServer() != nil {
		s.warn("without DRONE_RPC_HOST and DRONE_RPC_SECRET, no pod of a daemon is recognised")
	}
	ctx, _, stopListening := onSignals()
	defer stopListening()
	leftovers, err := daemon.New(cfg, newLogger(cfg, s.err, logrus.WarnLevel)).Leftovers(ctx, f.Search)
	if err != nil {
		return err
	}
	verb, errs := "would remove", make([]error, len(leftovers))
	if !f.dryRun {
		verb, errs = "removed", orphans.Remove(ctx, leftovers)
	}
	return s.listPruned(verb, leftovers, errs)
}

func (s streams) listPruned(verb string, leftovers []orphans.Leftover, errs []error) (err error) {
	if len(leftovers) == 0 {
		_, err = fmt.Fprintln(s.out, "nothing to remove")
	}
	for i, leftover := range leftovers {
		if errs[i] != nil {
			s.report("error", fmt.Sprintf("%s stays: %v", leftover.Name, errs[i]))
			err = errReported
			continue
		}
		_, printErr := fmt.Fprintf(s.out, "%s %s: %s\n", verb, leftover.Name, leftover.Why)
		if printErr != nil {
			return printErr
		}
	}
	return err
}
