package main

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// setOther makes the other runner a program that prints this help.
func setOther(t *testing.T, help string) {
	t.Helper()
	program := filepath.Join(t.TempDir(), "runner")
	if err := os.WriteFile(program, []byte("#!/bin/sh\nprintf '"+help+"'\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv(otherVariable, program)
}

func TestOnlyTheOldRunnerGetsTheOldRole(t *testing.T) {
	for help, isOld := range map[string]bool{"daemon exec compile": true, "daemon exec compile explain lint": false} {
		setOther(t, help)
		runners, err := findRunners()
		if err != nil || len(runners) != 2 {
			t.Fatalf("%s: got %v, %v; want two runners", help, runners, err)
		}
		other := runners[1]
		if other.isOld != isOld || reflect.DeepEqual(other.role, harness.OldRole()) != isOld {
			t.Errorf("%s: got %+v, want isOld %v and its Role", help, other, isOld)
		}
	}
}

func TestAProgramWithNoHelpIsRefused(t *testing.T) {
	setOther(t, "")
	_, err := findRunners()
	if err == nil || !strings.Contains(err.Error(), "prints no help") {
		t.Errorf("got %v", err)
	}
}
