package sizing

import "testing"

func TestOnlyThePodFurthestAboveItsGrantHasOverrunANodeThatIsOutOfMemory(t *testing.T) {
	const none = -1
	for name, c := range map[string]struct {
		allocatable int64
		pods        []Occupant
		want        int
	}{
		"alone":                          {1000, []Occupant{{1001, 900}}, 0},
		"beside a larger pod":            {1000, []Occupant{{690, 700}, {320, 300}}, 1},
		"beside one that is above too":   {1000, []Occupant{{200, 100}, {450, 300}, {400, 390}}, 1},
		"the node has just enough":       {1000, []Occupant{{100, 700}, {900, 300}}, none},
		"the node's memory is not known": {0, []Occupant{{5000, 300}}, none},
		"all are within their grants":    {1000, []Occupant{{700, 700}, {400, 400}}, none},
	} {
		got, found := Overrun(c.allocatable, c.pods)
		if !found {
			got = none
		}
		if got != c.want {
			t.Errorf("%s: got pod %d, want %d", name, got, c.want)
		}
	}
}
