package command

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/alecthomas/kingpin/v2"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon"
)

func registerDaemon(app *kingpin.Application, s streams) {
	cmd := app.Command("daemon", "Take stages from the Drone server and run them. This is the default command.").Default()
	envFile := cmd.Arg("envfile", "A file of variables, for those that the environment does not set.").String()
	flags := addSettingFlags(cmd)
	cmd.Action(func(*kingpin.ParseContext) error { return runDaemon(s, *envFile, flags) })
}

func runDaemon(s streams, envFile string, flags *settingFlags) error {
	if envFile != "" {
		err := config.LoadEnvFile(envFile)
		if errors.Is(err, fs.ErrNotExist) {
			// Starting without it is not safe, as it may hold the settings that restrict builds.
			return fmt.Errorf("%s is neither a command nor a file of variables: correct the argument, or remove it", envFile)
		} else if err != nil {
			return err
		}
	}
	cfg, err := config.Load(flags.overrides...)
	if err != nil {
		return err
	}
	if err := errors.Join(append(compiler.CheckPolicies(cfg), config.CheckRestrictions(os.Environ()), cfg.RequireServer())...); err != nil {
		return err
	}
	logger := newLogger(cfg, s.err, logrus.InfoLevel)
	logger.WithFields(logrus.Fields{"version": currentVersion(), "name": cfg.Runner.Name}).Info("starting")
	for _, warning := range append(config.Mistyped(os.Environ()), cfg.Warnings()...) {
		logger.Warn(warning)
	}
	stopping, hurrying, stopListening := onSignals()
	defer stopListening()
	return daemon.New(cfg, logger).Run(stopping, hurrying.Done())
}
