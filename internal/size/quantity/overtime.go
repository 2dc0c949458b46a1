package quantity

import "time"

// OverTime is CPU and memory, each multiplied by how long it was reserved or used.
type OverTime struct {
	CoreSeconds float64 `json:"core_seconds"`
	ByteSeconds float64 `json:"byte_seconds"`
}

// For weighs the CPU and memory by a time.
func (a Amounts) For(d time.Duration) OverTime {
	return OverTime{CoreSeconds: float64(a.CPU) / 1000 * d.Seconds(), ByteSeconds: float64(a.Memory) * d.Seconds()}
}

// Plus adds two figures.
func (o OverTime) Plus(other OverTime) OverTime {
	return OverTime{CoreSeconds: o.CoreSeconds + other.CoreSeconds, ByteSeconds: o.ByteSeconds + other.ByteSeconds}
}
