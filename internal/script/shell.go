package script

import (
	"fmt"
	"strings"
)

// With a trap, the shell lets the running command finish its own clean-up
// after SIGTERM. Without one, the container would end under it.
const shellOpening = "trap 'exit 143' TERM\n"

const tmateOpening = `if [ -n "${DRONE_TMATE_HOST-}" ]; then
	printf 'set -g tmate-server-%s %s\n' host "$DRONE_TMATE_HOST" port "$DRONE_TMATE_PORT" \
		rsa-fingerprint "$DRONE_TMATE_FINGERPRINT_RSA" \
		ed25519-fingerprint "$DRONE_TMATE_FINGERPRINT_ED25519" >>"$HOME/.tmate.conf"
fi
trap '[ $? -eq 0 ] || /usr/drone/bin/tmate -F || :' EXIT
`

func (s Step) shell() string {
	var text strings.Builder
	// The launcher reads this line.
	fmt.Fprintf(&text, "# %s %t %t %s", s.Token, s.Gated, s.Measure, oneField(s.Workspace))
	if s.Timeout > 0 || s.Retries > 0 {
		fmt.Fprintf(&text, " %.0f %d", s.Timeout.Seconds(), s.Retries)
	}
	text.WriteString("\n" + shellOpening)
	if s.WorkingDir != "" {
		// The step's PATH may lack the system's folders.
		fmt.Fprintf(&text, "[ -d %[1]s ] || PATH=/usr/bin:/bin:/busybox:$PATH mkdir -p %[1]s || exit 1\n%[2]sunset OLDPWD\n", shellQuote(s.WorkingDir), Enter(s.WorkingDir))
	}
	if s.Debug {
		text.WriteString(tmateOpening)
	}
	text.WriteString("set -e\n")
	for _, command := range s.Commands {
		// The empty line keeps a trailing backslash from joining the next command.
		text.WriteString(`printf '%s\n' ` + shellQuote(echoed(command)) + "\n" + command + "\n\n")
	}
	return text.String()
}

// Enter gives a line of shell that changes to dir, or else fails.
func Enter(dir string) string { return "cd " + shellQuote(dir) + " || exit 1\n" }

func echoed(command string) string { return "+ " + strings.TrimRight(command, "\n") }

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
