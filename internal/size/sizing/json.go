package sizing

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// The JSON form has types of its own, because scripts rely on it. Every key is
// always there: a figure that is not set is 0, and a list or map is never null.
type (
	resultJSON struct {
		Reserve     Reserve                       `json:"reserve"`
		Steps       []stepJSON                    `json:"steps"`
		Total       quantity.Amounts              `json:"total"`
		Sum         quantity.Amounts              `json:"sum"`
		Peak        quantity.Amounts              `json:"peak"`
		PeakSteps   peakJSON                      `json:"peak_steps"`
		Extended    map[corev1.ResourceName]int64 `json:"extended"`
		LimitRanges []string                      `json:"limit_ranges"`
		Warnings    []string                      `json:"warnings"`
		Learn       Learn                         `json:"learn"`
		LearnedDisk learnedJSON                   `json:"learned_disk"`
		IfApplied   quantity.Amounts              `json:"if_applied"`
		Ceiling     quantity.Amounts              `json:"ceiling"`
	}
	stepJSON struct {
		Name         string                        `json:"name"`
		Request      quantity.Amounts              `json:"request"`
		RequestRules rulesJSON                     `json:"request_rules"`
		Limit        quantity.Amounts              `json:"limit"`
		LimitRules   rulesJSON                     `json:"limit_rules"`
		Extended     map[corev1.ResourceName]int64 `json:"extended"`
		Warnings     []string                      `json:"warnings"`
		Learned      learnedJSON                   `json:"learned"`
		// Reserved is what the pod holds while the step runs. Request is only its own container's part.
		Reserved      quantity.Amounts `json:"reserved"`
		ReservedRules rulesJSON        `json:"reserved_rules"`
	}
	learnedJSON struct {
		Request quantity.Amounts `json:"request"`
		Builds  int              `json:"builds"`
	}
	rulesJSON struct {
		CPU     Rule `json:"cpu"`
		Memory  Rule `json:"memory"`
		Storage Rule `json:"ephemeral_storage"`
	}
	peakJSON struct {
		CPU    []string `json:"cpu"`
		Memory []string `json:"memory"`
	}
)

// MarshalJSON writes the output of explain --output json.
func (r Result) MarshalJSON() ([]byte, error) {
	steps := make([]stepJSON, len(r.Steps))
	for i, s := range r.Steps {
		steps[i] = stepJSON{
			Name: s.Name, Request: s.Request, RequestRules: rulesJSON(s.RequestRules), Limit: s.Limit, LimitRules: rulesJSON(s.LimitRules),
			Extended: withoutZeros(s.Extended), Warnings: neverNull(s.Warnings), Learned: learnedJSON{s.Learned.Request, s.Learned.Builds},
			Reserved: s.Unscaled, ReservedRules: rulesJSON(s.unscaledRules),
		}
	}
	return json.Marshal(resultJSON{
		Reserve: r.Reserve, Steps: steps, Total: r.Total, Sum: r.Sum, Peak: r.Peak,
		PeakSteps: peakJSON{neverNull(r.PeakCPU), neverNull(r.PeakMemory)},
		Extended:  withoutZeros(r.Extended), LimitRanges: neverNull(r.LimitRanges), Warnings: neverNull(r.Warnings),
		Learn: r.Learn, LearnedDisk: learnedJSON{r.Disk.Request, r.Disk.Builds}, IfApplied: r.applied().Total, Ceiling: r.Ceiling(),
	})
}

func neverNull(list []string) []string { return append([]string{}, list...) }

func withoutZeros(amounts map[corev1.ResourceName]int64) map[corev1.ResourceName]int64 {
	kept := map[corev1.ResourceName]int64{}
	for _, name := range askedFor(amounts) {
		kept[name] = amounts[name]
	}
	return kept
}
