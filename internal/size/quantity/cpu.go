package quantity

import (
	"fmt"
	"strings"
)

const (
	cpuExample = "write millicores, such as 500, or cores, such as 0.5 or 2"

	// maxBareCores is the highest bare whole number that ParseCPU takes for cores. No step can work with so few millicores.
	maxBareCores = 9
	// maxDoubtful is the highest bare whole number that was more likely meant as cores than as millicores.
	maxDoubtful = 16
)

// ParseCPU reads millicores ("500", "5m") or cores ("0.5", "2", "12.0") and returns millicores,
// rounded up. The warning is for a bare number that is read as millicores, but may be meant as cores.
func ParseCPU(text string) (milli int64, warning string, err error) {
	return parseCPU(text, maxBareCores)
}

// ParseCPUFloor is ParseCPU for the operator's stage total and minimum. A few
// millicores are usual there, so every bare whole number is millicores.
func ParseCPUFloor(text string) (milli int64, warning string, err error) { return parseCPU(text, 0) }

func parseCPU(text string, maxCores int64) (milli int64, warning string, err error) {
	n, err := read(text)
	if err != nil {
		return 0, "", refuse(text, err, cpuExample)
	}
	isDecimal := n.unit == "" && strings.ContainsAny(n.digits, ".eE")
	switch {
	case isDecimal:
		n.scale(1000)
	case n.unit != "" && n.unit != "m":
		return 0, "", refuse(text, errUnreadable, cpuExample)
	}
	amount, err := n.roundUp()
	switch {
	case err != nil:
		return 0, "", refuse(text, err, cpuExample)
	case isDecimal || n.unit != "" || amount > maxDoubtful:
		return amount, "", nil
	case amount <= maxCores:
		return amount * 1000, "", nil
	}
	return amount, fmt.Sprintf("%d is read as millicores, which are thousandths of a core; for cores write %[1]d000", amount), nil
}
