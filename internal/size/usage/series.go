package usage

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// maxPlaceholderMemory is more than the working set of any placeholder.
const maxPlaceholderMemory = 16 * quantity.MiB

// Reading is what metrics.k8s.io says of a container at one moment.
type Reading struct {
	// Age is the container's when the stalest of its pod's containers was read, which can be
	// half a minute before its own reading. Cores is its mean use in the Window before.
	Age, Window time.Duration
	Cores       float64
	WorkingSet  int64
}

// Series adds up the readings of one container. Its zero value has none.
type Series struct {
	// age is that of the last reading.
	age, windows, cpu time.Duration
	memory            int64
}

// Add takes a reading unless it has been seen, or is of the placeholder that had the container's name before.
func (s *Series) Add(r Reading) (isNew bool) {
	seen := s.windows > 0 && r.Age <= s.age && r.WorkingSet <= s.memory
	if seen || r.Window <= 0 || r.Age <= 0 && r.WorkingSet <= maxPlaceholderMemory {
		return false
	}
	s.age, s.windows, s.memory = r.Age, s.windows+r.Window, max(s.memory, r.WorkingSet)
	s.cpu += time.Duration(r.Cores * float64(r.Window))
	return true
}

// Sample takes the mean of the readings for the whole time up to the last of them.
func (s *Series) Sample() Sample {
	sample := Unmeasured()
	sample.Elapsed, sample.CPU, sample.Memory, sample.Coarse = s.windows, s.cpu, s.memory, true
	return sample.Over(max(s.age, time.Second))
}

// Over gives the sample of a step that went on at the same rate for another length of time.
func (s Sample) Over(elapsed time.Duration) Sample {
	for _, part := range []*time.Duration{&s.CPU, &s.Throttled, &s.Waited} {
		if *part > 0 && s.Elapsed > 0 {
			*part = time.Duration(float64(*part) / float64(s.Elapsed) * float64(elapsed))
		}
	}
	s.Elapsed = elapsed
	return s
}
