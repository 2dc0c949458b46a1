package stage

import "github.com/sirupsen/logrus"

// launcherErrors gives the function that logs the errors of a step's launcher for the operator.
// They may quote the step's environment, so they are masked and withheld as its output is.
func (l *stepLogs) launcherErrors(step string) func(text string) {
	log, masker, withheld := l.stage.log, l.stage.masker.Load(), l.stage.withheld != ""
	return func(text string) {
		if withheld {
			text = "withheld, as the step's output is"
		}
		log.WithField("step", step).WithField(logrus.ErrorKey, masker.Hide(text)).Debug("the step's launcher has reported an error")
	}
}
