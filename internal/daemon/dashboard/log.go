package dashboard

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	logPath = "/logs"
	// keptLines is how many lines are kept of the warnings and errors, and how many of the rest.
	keptLines = 250
	// maxLogText cuts a message or a value, in characters.
	maxLogText = 2000
)

// logLine is an entry of the runner's log.
type logLine struct {
	Time    time.Time
	Level   logrus.Level
	Message string
	Fields  []logField
	// Stage is the ID of the stage that it is about, or 0.
	Stage int64
}

type logField struct{ Name, Value string }

func (l logLine) isProblem() bool { return l.Level <= logrus.WarnLevel }

// recentLog is a logrus.Hook that keeps the latest lines. Problems have a list of their own, so that a busy hour does not push them out.
type recentLog struct {
	mu               sync.Mutex
	problems, others []logLine
}

func (*recentLog) Levels() []logrus.Level { return logrus.AllLevels }

func (l *recentLog) Fire(entry *logrus.Entry) error {
	line := logLine{Time: entry.Time, Level: entry.Level, Message: fmt.Sprintf("%.*s", maxLogText, strings.TrimSpace(entry.Message))}
	line.Stage, _ = entry.Data["stage.id"].(int64)
	for _, name := range slices.Sorted(maps.Keys(entry.Data)) {
		line.Fields = append(line.Fields, logField{name, fmt.Sprintf("%.*s", maxLogText, fmt.Sprint(entry.Data[name]))})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	list := &l.others
	if line.isProblem() {
		list = &l.problems
	}
	*list = append((*list)[max(len(*list)+1-keptLines, 0):], line)
	return nil
}

// lines gives the newest first.
func (l *recentLog) lines(wanted func(logLine) bool) []logLine {
	l.mu.Lock()
	lines := slices.Concat(l.problems, l.others)
	l.mu.Unlock()
	lines = slices.DeleteFunc(lines, func(line logLine) bool { return !wanted(line) })
	slices.SortStableFunc(lines, func(a, b logLine) int { return a.Time.Compare(b.Time) })
	slices.Reverse(lines)
	return lines
}

// logPage has the latest lines of this replica.
type logPage struct {
	frame
	Lines []logLine
}

func (d *Dashboard) serveLog(w http.ResponseWriter, r *http.Request) {
	onlyProblems := r.URL.Query().Get("level") == "warning"
	render(w, http.StatusOK, "log", logPage{
		frame: frame{
			Title: "Log", Subtitle: "The latest lines of the replica " + d.settings.Runner.Name + ", the newest first. Times are in UTC.", section: inLog,
			Filters: []link{{"All", logPath, !onlyProblems}, {"Warnings and errors", logPath + "?level=warning", onlyProblems}},
		},
		Lines: d.log.lines(func(line logLine) bool { return line.isProblem() || !onlyProblems }),
	})
}
