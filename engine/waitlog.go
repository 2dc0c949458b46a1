package engine

import "time"

// quietWait is how long a wait stays out of the log. An ordinary start is shorter.
const quietWait = 4 * time.Second

// waitLog tells a step's log what it waits for, each time that this changes.
type waitLog struct {
	log   Log
	began time.Time
	last  string
}

func newWaitLog(log Log) *waitLog { return &waitLog{log: log, began: time.Now()} }

func (w *waitLog) say(text string) {
	if text != w.last {
		w.last = text
		w.log.Note(text)
	}
}

func (w *waitLog) sayIfSlow(text string) {
	if time.Since(w.began) >= quietWait {
		w.say(text)
	}
}

// noteLater says what text then gives, if the function that it returns is not called soon.
func noteLater(log Log, text func() string) (done func()) {
	timer := time.AfterFunc(quietWait, func() { log.Note(text()) })
	return func() { timer.Stop() }
}
