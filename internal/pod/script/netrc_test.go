package script

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheCloneCredentialsGoToNetrcAndLeaveTheEnvironment(t *testing.T) {
	inEachShell(t, func(_ *testing.T, b *box) {
		command := `cat ~/.netrc; ls -l ~/.netrc | cut -c1-10; env | grep -c NETRC || :`
		b.start(Step{Commands: []string{command}}, `DRONE_NETRC_FILE=password a\n  *`, "DRONE_NETRC_PASSWORD=x")
		b.expect("+ "+command+"\npassword a\\n  *\n-rw-------\n0\n", 0)
	})
}

func TestNoNetrcLandsInTheWorkspaceAndGitStillHasItsCredentials(t *testing.T) {
	const (
		netrc   = `machine git.test login me password a\n'$x`
		command = `find . -name '.netrc*'; cat "$NETRC"; ls -l "$NETRC" | cut -c1-10; git config user.name
for host in git.test git.test:8443 git.test.other; do
  printf 'protocol=https\nhost=%s\n' $host | git credential fill 2>/dev/null | grep -E '^(username|password)' || echo none
done`
		answer = "username=me\npassword=a\\n'$x\n"
	)
	for name, home := range map[string]string{"itself": "work", "below": "work/sub", "missing": "work/none", "linked": "link", "relative": "", "unwritable": "none"} {
		t.Run(name, func(t *testing.T) {
			inEachShell(t, func(_ *testing.T, b *box) {
				b.put("work/sub/.keep", "")
				b.must(os.Symlink("work/sub", filepath.Join(b.root, "link")))
				variable := "HOME=sub"
				if home != "" {
					variable = "HOME=" + filepath.Join(b.root, home)
				}
				b.start(Step{Commands: []string{command}}, variable, "DRONE_NETRC_FILE="+netrc,
					"DRONE_WORKSPACE=/elsewhere", "GIT_CONFIG_PARAMETERS='user.name=kept'", "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0")
				b.expect("\x1b[38;5;245m[runner] HOME is in the workspace or cannot be written, so the clone credentials are in "+b.root+"/dev/shm/.netrc-12 instead of ~/.netrc.\x1b[0m\n"+
					"+ "+command+"\n"+netrc+"\n-rw-------\nkept\n"+answer+answer+"none\n", 0)
			})
		})
	}
}
