package command

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"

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

// onSignals gives a context that the first signal to stop ends, and another that the second does.
func onSignals() (first, second context.Context, release func()) {
	first, endFirst := context.WithCancel(context.Background())
	second, endSecond := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-signals
		endFirst()
		<-signals
		endSecond()
	}()
	return first, second, func() { signal.Stop(signals); close(signals) }
}

// client is for a command that ends, and so logs only what goes wrong. It sends no request.
func (s streams) client(cfg *config.Config) (*kube.Client, *logrus.Entry, error) {
	log := logrus.NewEntry(newLogger(cfg, s.err, logrus.WarnLevel))
	client, err := kube.Connect(cfg.Kubernetes, log, nil)
	return client, log, err
}
