package main

import (
	"context"
	"strconv"
	"time"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const hangsAfter = 5 * time.Minute

// advance does what is due to a stage, and reports whether the soak is done with it.
func (s *soak) advance(st *stage) (done bool) {
	now := st.build.Stage()
	if st.accepted.IsZero() && now.Machine != "" {
		st.accepted = time.Now()
	}
	over := now.Status != drone.StatusPending && now.Status != drone.StatusRunning
	if st.killAfter > 0 && (over || st.isDue(st.killAfter)) {
		st.killAfter = 0
		s.daemon.Kill()
		s.startDaemon()
	}
	switch {
	case over:
		s.judge(st, now)
	case time.Since(st.pushed) > hangsAfter:
		s.t.Errorf("a stage that was %s hangs:\n%s", st.fate, st.build.Report())
		st.build.Cancel()
	default:
		s.disturb(st)
		return false
	}
	return true
}

func (st *stage) isDue(after time.Duration) bool {
	return !st.accepted.IsZero() && time.Since(st.accepted) >= after
}

func (s *soak) disturb(st *stage) {
	switch pods := s.podsOf(st); {
	case (st.fate == deleted || st.fate == reclaimed) && len(pods) > 1:
		st.letEnd()
	case st.disturbed || !st.isDue(st.after):
	case st.fate == cancelled:
		st.disturbed = true
		st.build.Cancel()
	case len(pods) == 0, st.fate == reclaimed && !s.hasBegun(st, "first"), st.fate == deploying && !s.hasBegun(st, "last"):
	case st.fate == deploying, st.fate == reclaimed && st.build.Number%2 == 0:
		st.disturbed = true
		s.h.Evict(pods[len(pods)-1])
	case (st.fate == deleted || st.fate == reclaimed) && len(pods) == 1:
		st.disturbed = true
		if err := s.h.Core.Pods(s.h.Namespace).Delete(context.Background(), pods[0].Name, metav1.DeleteOptions{}); err != nil {
			s.t.Errorf("cannot delete the pod of build %d: %v", st.build.Number, err)
		}
	}
}

func (s *soak) podsOf(st *stage) (pods []*corev1.Pod) {
	number := strconv.FormatInt(st.build.Number, 10)
	for _, pod := range s.h.Pods() {
		if pod.Labels["io.drone.build.number"] == number {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (s *soak) hasBegun(st *stage, step string) bool {
	return len(s.witness.Calls(effect(st.build.Number, step))) > 0
}
