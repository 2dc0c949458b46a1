package stage

import (
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
)

func TestALaunchersErrorReachesTheDebugLogWithoutSecrets(t *testing.T) {
	for withheld, want := range map[string]string{
		"":                      "can't cd to /home/******",
		"a secret has changed.": "withheld, as the step's output is",
	} {
		logger, logged := test.NewNullLogger()
		logger.SetLevel(logrus.DebugLevel)
		logs := stepLogs{stage: &current{log: logrus.NewEntry(logger), withheld: withheld}}
		logs.stage.masker.Store(steplog.NewMasker([]string{"open-sesame"}))

		logs.launcherErrors("build")("can't cd to /home/open-sesame")

		entry := logged.LastEntry()
		if entry == nil || entry.Level != logrus.DebugLevel || entry.Data["step"] != "build" || entry.Data[logrus.ErrorKey] != want {
			t.Errorf("logged %+v, want the error %q", entry, want)
		}
	}
}
