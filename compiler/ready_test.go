package compiler_test

import "testing"

func TestOneTryOfAReadinessCheckMayTakeHalfOfItsTimeout(t *testing.T) {
	for ready, want := range map[string]int32{
		"command: check, timeout: 30s":     15,
		"http: {port: 80}":                 60,
		"command: check, timeout: 3s":      5,
		"command: check, timeout: 999999h": 1860,
		"port: 80":                         5,
	} {
		_, container := find(t, compile(t, input(t, "services: [{name: a, image: x, ready: {"+ready+"}}]\n"+oneStep)), "a")
		equal(t, ready, container.StartupProbe.TimeoutSeconds, want)
	}
}
