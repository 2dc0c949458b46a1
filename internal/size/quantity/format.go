package quantity

import (
	"strconv"
	"strings"
)

// FormatCPU writes millicores for people to read, as in "1500m". The Drone
// server refuses that spelling in a step, which takes that of Spell.
func FormatCPU(milli int64) string { return strconv.FormatInt(milli, 10) + "m" }

// FormatBytes writes a size as in "250MiB" or "3GiB". A whole number of MiB is
// written exactly; other sizes are rounded to two decimals.
func FormatBytes(n int64) string {
	if n < KiB {
		return strconv.FormatInt(n, 10) + "B"
	}
	names := [...]string{"KiB", "MiB", "GiB", "TiB", "PiB"}
	for i := len(names) - 1; ; i-- {
		unit := KiB << (10 * i)
		switch {
		case n%unit == 0:
			return strconv.FormatInt(n/unit, 10) + names[i]
		case n > unit && n%MiB != 0:
			digits := strconv.FormatFloat(float64(n)/float64(unit), 'f', 2, 64)
			return strings.TrimSuffix(strings.TrimRight(digits, "0"), ".") + names[i]
		}
	}
}

// FormatExtended writes an amount of an extended resource.
func FormatExtended(name string, n int64) string {
	if IsHugePages(name) {
		return FormatBytes(n)
	}
	return strconv.FormatInt(n, 10)
}
