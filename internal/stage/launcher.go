package stage

import "github.com/sirupsen/logrus"

// launcherErrors gives the function that logs the errors of a step's launcher for the operator.
// They may quote the step's environment, so they are masked and withheld as its output is.
func (l *stepLogs) launcherErrors(log *logrus.Entry, step string) func(text string) {
	masker, withheld := l.masker, l.withheld != ""
	return func(text string) {
		if withheld {
			text = "withheld, as the step's output is"
		}
		log.WithField("step", step).WithField(logrus.ErrorKey, masker.Hide(text)).Debug("the step's launcher has reported an error")
	}
}
