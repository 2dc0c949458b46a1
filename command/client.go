package command

import (
	"io"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
)

// newLogger logs at the given level, unless the settings ask for more.
func newLogger(cfg *config.Config, out io.Writer, level logrus.Level) *logrus.Logger {
	logger := logrus.New()
	logger.SetOutput(out)
	switch {
	case cfg.Trace:
		level = logrus.TraceLevel
	case cfg.Debug:
		level = logrus.DebugLevel
	}
	logger.SetLevel(level)
	if cfg.LogFormat == "json" {
		logger.SetFormatter(&logrus.JSONFormatter{})
	}
	return logger
}

// client is for a command that ends, and so logs only what goes wrong. It sends no request.
func (s streams) client(cfg *config.Config) (*kube.Client, *logrus.Entry, error) {
	log := logrus.NewEntry(newLogger(cfg, s.err, logrus.WarnLevel))
	client, err := kube.Connect(cfg.Kubernetes, log, nil)
	return client, log, err
}
