package console

import "github.com/drone/drone-go/drone"

// ansi is the parameter of an escape sequence that sets a colour.
type ansi string

const (
	faint ansi = "2"
	red   ansi = "31"
	green ansi = "32"
)

// stepColour never gives red, which is kept for failures.
func stepColour(number int) ansi {
	palette := [...]ansi{"36", "33", "35", "34", "32", "96", "93", "95", "94", "92"}
	return palette[uint(number-1)%uint(len(palette))]
}

func statusColour(status string) ansi {
	switch status {
	case drone.StatusPassing:
		return green
	case drone.StatusFailing, drone.StatusError, drone.StatusKilled:
		return red
	}
	return faint
}

func (c *Console) paint(colour ansi, text string) string {
	if !c.colour {
		return text
	}
	return "\x1b[" + string(colour) + "m" + text + "\x1b[0m"
}
