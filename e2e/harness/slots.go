package harness

import (
	"flag"
	"strconv"
	"testing"
)

// slots bounds the tests that run at once. It is nil without Main.
var slots chan struct{}

// Main runs the tests, and takes the limit of -test.parallel over from package
// testing, which would start the longest test at any moment, even last.
func Main(m *testing.M) int {
	flag.Parse()
	parallel := flag.Lookup("test.parallel").Value
	limit, _ := strconv.Atoi(parallel.String()) // the flag is a number
	slots = make(chan struct{}, limit)
	_ = parallel.Set("1000")
	return m.Run()
}

// Patient starts a test at once, beside the others. It is for one that takes about a minute, or more.
func Patient() Option { return func(s *settings) { s.patient = true } }

func (h *Harness) takeSlot() {
	if slots != nil {
		slots <- struct{}{}
		h.t.Cleanup(func() { <-slots })
	}
}
