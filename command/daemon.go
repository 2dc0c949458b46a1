package command

import (
	"errors"
	"io/fs"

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
		if err := config.LoadEnvFile(envFile); errors.Is(err, fs.ErrNotExist) {
			s.warn(err.Error()) // the old runner starts without it
		} else if err != nil {
			return err
		}
	}
	cfg, err := config.Load(flags.overrides...)
	if err != nil {
		return err
	}
	if err := errors.Join(append(compiler.CheckPolicies(cfg), cfg.RequireServer())...); err != nil {
		return err
	}
	logger := newLogger(cfg, s.err, logrus.InfoLevel)
	logger.WithFields(logrus.Fields{"version": currentVersion(), "name": cfg.Runner.Name}).Info("starting")
	for _, warning := range cfg.Warnings() {
		logger.Warn(warning)
	}
	stopping, hurrying, release := onSignals()
	defer release()
	return daemon.New(cfg, logger).Run(stopping, hurrying.Done())
}
