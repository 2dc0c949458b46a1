package config

import (
	"cmp"
	"errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Resources are the runner's sizes. They hold only what someone set, because
// sizing tells a configured stage total from the default one.
type Resources struct {
	RequestCPU     CPUFloor `envconfig:"DRONE_RESOURCE_REQUEST_CPU"`
	RequestMemory  Bytes    `envconfig:"DRONE_RESOURCE_REQUEST_MEMORY"`
	RequestStorage Bytes    `envconfig:"DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE"`
	MinCPU         CPUFloor `envconfig:"DRONE_RESOURCE_MIN_REQUEST_CPU"`
	MinMemory      Bytes    `envconfig:"DRONE_RESOURCE_MIN_REQUEST_MEMORY"`
	MinStorage     Bytes    `envconfig:"DRONE_RESOURCE_MIN_REQUEST_EPHEMERAL_STORAGE"`
	MaxCPU         CPU      `envconfig:"DRONE_RESOURCE_MAX_REQUEST_CPU"`
	MaxMemory      Bytes    `envconfig:"DRONE_RESOURCE_MAX_REQUEST_MEMORY"`
	MaxStorage     Bytes    `envconfig:"DRONE_RESOURCE_MAX_REQUEST_EPHEMERAL_STORAGE"`
	LimitCPU       CPU      `envconfig:"DRONE_RESOURCE_LIMIT_CPU"`
	LimitMemory    Bytes    `envconfig:"DRONE_RESOURCE_LIMIT_MEMORY"`
	LimitStorage   Bytes    `envconfig:"DRONE_RESOURCE_LIMIT_EPHEMERAL_STORAGE"`

	Reserve     sizing.Reserve `envconfig:"DRONE_RESOURCE_RESERVE"`
	ReserveWait Duration       `envconfig:"DRONE_RESOURCE_RESERVE_WAIT"`
	Learn       sizing.Learn   `envconfig:"DRONE_RESOURCE_LEARN"`
	// Release lowers a pod's requests as its steps end.
	Release bool `envconfig:"DRONE_RESOURCE_RELEASE"`
	// Extended lists the extended resources that steps may ask for.
	Extended List `envconfig:"DRONE_RESOURCE_EXTENDED"`
}

// Total is the least that a pod reserves.
func (r Resources) Total() quantity.Amounts {
	return FirstSet(r.ChosenTotal(), quantity.Amounts{CPU: 100, Memory: 100 << 20})
}

// ChosenTotal is Total without its defaults.
func (r Resources) ChosenTotal() quantity.Amounts {
	return amounts(CPU(r.RequestCPU), r.RequestMemory, r.RequestStorage)
}

// Minimum is the least that a container requests.
func (r Resources) Minimum() quantity.Amounts {
	return FirstSet(r.ChosenMinimum(), quantity.Amounts{CPU: 1, Memory: 4 << 20})
}

// ChosenMinimum is Minimum without its defaults.
func (r Resources) ChosenMinimum() quantity.Amounts {
	return amounts(CPU(r.MinCPU), r.MinMemory, r.MinStorage)
}

// Maximum is the most that a container requests.
func (r Resources) Maximum() quantity.Amounts { return amounts(r.MaxCPU, r.MaxMemory, r.MaxStorage) }

// Limit is the highest limit of a container.
func (r Resources) Limit() quantity.Amounts {
	return amounts(r.LimitCPU, r.LimitMemory, r.LimitStorage)
}

func amounts(cpu CPU, memory, storage Bytes) quantity.Amounts {
	return quantity.Amounts{CPU: cpu.Milli, Memory: int64(memory), Storage: int64(storage)}
}

// FirstSet takes each resource from the first of the sources that sets it.
func FirstSet(sources ...quantity.Amounts) quantity.Amounts {
	var first quantity.Amounts
	for _, s := range sources {
		first = quantity.Amounts{
			CPU:     cmp.Or(first.CPU, s.CPU),
			Memory:  cmp.Or(first.Memory, s.Memory),
			Storage: cmp.Or(first.Storage, s.Storage),
		}
	}
	return first
}

func (r *Resources) parseWords() error {
	var errReserve, errLearn error
	r.Reserve, errReserve = sizing.ParseReserve(string(r.Reserve))
	r.Learn, errLearn = sizing.ParseLearn(string(r.Learn))
	return errors.Join(inVariable("DRONE_RESOURCE_RESERVE", errReserve), inVariable("DRONE_RESOURCE_LEARN", errLearn))
}
