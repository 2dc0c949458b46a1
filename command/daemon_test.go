package command

import "testing"

// With no server set, the daemon never gets as far as to start.
func TestTheDaemonDoesNotStartWithoutSettingsThatItWasMeantToHave(t *testing.T) {
	inProject(t, "")
	hasWords(t, invoke(t, exitFailure, "daemon", "runner.env").err, "error: runner.env is neither a command nor a file")
	t.Setenv("DRONE_LIMIT_REPO", "acme/*")
	hasWords(t, invoke(t, exitFailure, "daemon").err, "builds would run without DRONE_LIMIT_REPOS")
}
