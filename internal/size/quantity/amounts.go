// Package quantity reads and writes amounts of CPU, memory and storage, so
// that pipelines, policies, variables and flags all share one spelling. It
// touches nothing outside its arguments.
package quantity

import "strconv"

// Sizes in bytes. Every suffix is binary, as Drone has it.
const (
	KiB int64 = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
	PiB
	EiB
)

// Resource is one of the three resources that every container is sized in.
// Its value is the name that Kubernetes and a pipeline use.
type Resource string

// The resources of an Amounts.
const (
	CPU     Resource = "cpu"
	Memory  Resource = "memory"
	Storage Resource = "ephemeral-storage"
)

// Resources lists the resources in the order in which tables show them.
func Resources() []Resource { return []Resource{CPU, Memory, Storage} }

// Format writes an amount of the resource for people to read.
func (r Resource) Format(n int64) string {
	if r == CPU {
		return FormatCPU(n)
	}
	return FormatBytes(n)
}

// Spell writes an amount exactly, in a form that the Drone server accepts in a step and the runner does not warn of.
func (r Resource) Spell(n int64) string {
	switch {
	case r == CPU && n <= maxDoubtful:
		return strconv.FormatFloat(float64(n)/1000, 'f', -1, 64)
	case r != CPU && n%MiB == 0:
		return FormatBytes(n)
	}
	return strconv.FormatInt(n, 10)
}

// Amounts holds one figure for each resource. Zero means not set.
type Amounts struct {
	CPU     int64 `json:"cpu_millicores"`
	Memory  int64 `json:"memory_bytes"`
	Storage int64 `json:"ephemeral_storage_bytes"`
}

// Get returns the figure for one resource.
func (a Amounts) Get(r Resource) int64 { return *a.field(r) }

// Set replaces the figure for one resource.
func (a *Amounts) Set(r Resource, n int64) { *a.field(r) = n }

// Or fills the figures that are not set from fallback.
func (a Amounts) Or(fallback Amounts) Amounts {
	for _, r := range Resources() {
		if a.Get(r) == 0 {
			a.Set(r, fallback.Get(r))
		}
	}
	return a
}

func (a *Amounts) field(r Resource) *int64 {
	switch r {
	case CPU:
		return &a.CPU
	case Memory:
		return &a.Memory
	default:
		return &a.Storage
	}
}
