package script

import "strings"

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

func shell(commands []string, debug bool) string {
	var text strings.Builder
	text.WriteString(shellOpening)
	if debug {
		text.WriteString(tmateOpening)
	}
	text.WriteString("set -e\n")
	for _, command := range commands {
		// The empty line keeps a trailing backslash from joining the next command.
		text.WriteString(`printf '%s\n' ` + shellQuote(echoed(command)) + "\n" + command + "\n\n")
	}
	return text.String()
}

func echoed(command string) string { return "+ " + strings.TrimRight(command, "\n") }

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
