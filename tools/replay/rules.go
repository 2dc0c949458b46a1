package main

import (
	"math"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// minLearned is the floor of every learned request.
const minLearned = float64(100 * quantity.MiB)

// rule sizes the runs of one task.
type rule interface {
	// request gives the memory for the next run, or 0 if the rule has none.
	request(configured float64) float64
	observe(run)
}

type asConfigured struct{}

func newConfigured() rule                               { return asConfigured{} }
func (asConfigured) request(configured float64) float64 { return configured }
func (asConfigured) observe(run)                        {}

// learner sizes a task as the runner does a step that can run again.
type learner struct {
	window need.Window
	recent need.Recent
}

func newLearner() rule { return &learner{} }

func (l *learner) request(float64) float64 {
	return max(float64(l.recent.Usual(&l.window).Request), minLearned)
}

func (l *learner) observe(r run) {
	reading := need.Reading{Amount: int64(r.peak)}
	l.window.Add(reading, int(r.start/(24*time.Hour).Seconds()))
	l.recent.Add(reading, true)
}

// The defaults of the Vertical Pod Autoscaler's recommender.
const (
	vpaPercentile, vpaMargin          = 0.9, 1.15
	vpaFirstBucket, vpaGrowth         = 1e7, 1.05
	vpaHalfLifeSeconds        float64 = 24 * 60 * 60
)

// vpa is a histogram of peaks, in which each bucket is wider than the last and each weight decays.
type vpa struct {
	weights []float64
	latest  float64
}

func newVPA() rule { return &vpa{} }

func (v *vpa) observe(r run) {
	decay := math.Exp2(-max(r.start-v.latest, 0) / vpaHalfLifeSeconds)
	for i := range v.weights {
		v.weights[i] *= decay
	}
	bucket := int(math.Log(r.peak*(vpaGrowth-1)/vpaFirstBucket+1) / math.Log(vpaGrowth))
	for len(v.weights) <= bucket {
		v.weights = append(v.weights, 0)
	}
	v.weights[bucket]++
	v.latest = max(v.latest, r.start)
}

// request goes by the end of the bucket in which the percentile lies.
func (v *vpa) request(float64) float64 {
	var total, below float64
	for _, weight := range v.weights {
		total += weight
	}
	buckets := 0
	for ; buckets < len(v.weights) && below < total*vpaPercentile; buckets++ {
		below += v.weights[buckets]
	}
	return max(vpaFirstBucket*(math.Pow(vpaGrowth, float64(buckets))-1)/(vpaGrowth-1)*vpaMargin, minLearned)
}
