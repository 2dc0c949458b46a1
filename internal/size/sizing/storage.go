package sizing

import "slices"

// liftPodStorageLimit keeps one step's storage limit from binding the others. The kubelet evicts a pod that
// uses more than the sum of its containers' limits, workspace included, and counts a container without one as zero.
// So one such container is written with a limit that no disk reaches.
func (r *Result) liftPodStorageLimit() {
	unlimited := slices.IndexFunc(r.Steps, func(s Sized) bool { return s.Limit.Storage == 0 })
	if unlimited >= 0 && slices.ContainsFunc(r.Steps, func(s Sized) bool { return s.Limit.Storage > 0 }) {
		r.Steps[unlimited].liftsStorage = true
	}
}

// LiftsStorageLimit reports whether a step without a storage limit is written with an unreachable one, which a quota or a LimitRange may refuse.
func (r Result) LiftsStorageLimit() bool {
	return slices.ContainsFunc(r.Steps, func(s Sized) bool { return s.liftsStorage })
}
