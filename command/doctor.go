package command

import (
	"context"
	"os"

	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/doctor"
)

func registerDoctor(app *kingpin.Application, s streams) {
	cmd := app.Command("doctor", "Check the settings, the Drone server and the cluster, and say what is wrong and the cure. Changes nothing.")
	flags := addSettingFlags(cmd)
	cmd.Action(func(*kingpin.ParseContext) error {
		load := func() (*config.Config, error) { return config.Load(flags.overrides...) }
		if !doctor.Run(context.Background(), s.out, os.Environ(), load) {
			return errReported
		}
		return nil
	})
}
