package engine

import "time"

// quietWait is how long a wait stays out of the log. An ordinary start is shorter.
const quietWait = 4 * time.Second

// waitLog tells a step's log what it waits for, each time that this changes.
type waitLog struct {
	log   Log
	began time.Time
	last  string
	// tell, if not nil, hears what the log does.
	tell func(text string)
}

func newWaitLog(log Log) *waitLog { return &waitLog{log: log, began: time.Now()} }

func (w *waitLog) say(text string) {
	if text == w.last {
		return
	}
	w.last = text
	w.log.Note(text)
	if w.tell != nil {
		w.tell(text)
	}
}

func (w *waitLog) sayIfSlow(text string) {
	if time.Since(w.began) >= quietWait {
		w.say(text)
	}
}
