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

// RoundUp gives the next size that is worth requesting: whole MiB, or tens of millicores.
func (r Resource) RoundUp(n int64) int64 {
	unit := MiB
	if r == CPU {
		unit = 10
	}
	return (n + unit - 1) / unit * unit
}

// About writes a measured amount no more exactly than it is worth: bytes to the nearest MiB, or KiB below that.
func (r Resource) About(n int64) string {
	switch {
	case r == CPU:
	case n >= MiB:
		n = (min(n, EiB) + MiB/2) / MiB * MiB
	default:
		n = (n + KiB/2) / KiB * KiB
	}
	return r.Format(n)
}

// Noun names the resource in a sentence.
func (r Resource) Noun() string {
	switch r {
	case CPU:
		return "CPU"
	case Memory:
		return "memory"
	default:
		return "disk"
	}
}

// FormatExtended writes an amount of an extended resource.
func FormatExtended(name string, n int64) string {
	if IsHugePages(name) {
		return FormatBytes(n)
	}
	return strconv.FormatInt(n, 10)
}
