package command

import (
	"cmp"
	"context"
	"errors"

	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/shell"
)

var errNoTerminal = errors.New("a shell needs a terminal, and standard input or output is none: run the command in one, with no pipe or redirection")

type shellFlags struct {
	plan.Shell
	kubeconfig string
}

func registerShell(app *kingpin.Application, s streams) {
	cmd, f := app.Command("shell", "Enter a step of a debug build that has failed. Its log has the whole command."), &shellFlags{}
	cmd.Arg("pod", "The stage's pod.").Required().SetValue(nameValue{&f.Pod})
	cmd.Arg("step", "The step's container.").Required().SetValue(nameValue{&f.Container})
	cmd.Flag("namespace", "The pod's namespace.").Short('n').PlaceHolder("NAME").SetValue(nameValue{&f.Namespace})
	cmd.Flag("kubeconfig", "The kubeconfig file.").PlaceHolder("FILE").StringVar(&f.kubeconfig)
	cmd.Action(func(*kingpin.ParseContext) error { return enterShell(s, f) })
}

func enterShell(s streams, f *shellFlags) error {
	terminal := shell.TerminalOf(s.in, s.out)
	if terminal == nil {
		return errNoTerminal
	}
	cfg, err := loadAsKubectl(withKubeconfig(f.kubeconfig))
	if err != nil {
		return err
	}
	client, _, err := s.client(cfg)
	if err != nil {
		return err
	}
	f.Namespace = cmp.Or(f.Namespace, cfg.Namespace.Default)
	interrupted, _, stopListening := onSignals()
	defer stopListening()
	err = shell.Enter(interrupted, client, f.Shell, terminal)
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted. The step stays open until its time is up")
	}
	return err
}
