package script

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestTmateStartsOnlyAfterAFailureAndWithTheOperatorsServer(t *testing.T) {
	opening := strings.Replace(tmateOpening, "/usr/drone/bin/tmate -F", `cat "$HOME/.tmate.conf"`, 1)
	for commands, starts := range map[string]bool{
		"false":                            true,
		"HOME=$HOME/a; mkdir $HOME; false": true,
		"true":                             false,
		"HOME=" + os.DevNull + "; false":   false,
		"unset DRONE_TMATE_HOST; false":    false,
	} {
		shell := exec.CommandContext(t.Context(), "sh", "-c", opening+commands)
		shell.Env = append(os.Environ(), "HOME="+t.TempDir(), "DRONE_TMATE_HOST=tmate.example.com")
		out, _ := shell.CombinedOutput()
		if got := strings.Contains(string(out), "tmate-server-host"); got != starts || strings.Contains(string(out), "cat:") {
			t.Errorf("%s printed %q", commands, out)
		}
	}
}
