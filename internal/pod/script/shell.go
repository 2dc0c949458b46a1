package script

import (
	"fmt"
	"strings"
)

// With a trap, the shell lets the running command finish its own clean-up
// after SIGTERM. Without one, the container would end under it.
const shellOpening = "trap 'exit 143' TERM\n"

// commandEnd has an empty line, which keeps a trailing backslash from joining the next command.
const commandEnd = "\n\n"

// nextFunction runs before each command, which it echoes, and after each that is sent to the background.
const nextFunction = "__next"

// nextDefinition keeps out of the trace of set -x and the environment of set -a. The function does two things.
//
// It ends the step after a kill for memory, as cgroup v2 would have, so that no command
// takes up what a killed one has left half done. The launcher names the kernel's count.
//
// It opens the container's output anew, unless the step has redirected it. O_NONBLOCK holds for all who
// share an open file, so once Node has set it, another program's writes would fail whenever the pipe is full.
//
// It also runs hook, which is empty or whole lines.
func nextDefinition(hook string) string {
	return `set -- "$-"
set +a
__kill_count=${__oom_file-}
unset __oom_file
` + nextFunction + `() {
	{ set -- "$-" "/proc/$PPID/fd/1" "$@"; set +x; } 2>/dev/null
	[ ! -r "${__kill_count-}" ] || while read -r __line; do case $__line in 'oom_kill '[1-9]*) exit 137 ;; esac; done <"$__kill_count"
	unset __line
	if [ -p "$2" ] && { true >>"$2"; } 2>/dev/null; then
		[ ! /proc/self/fd/1 -ef "$2" ] || exec >>"$2"
		[ ! /proc/self/fd/2 -ef "$2" ] || exec 2>>"$2"
	fi
` + hook + `	[ $# = 2 ] || printf '%s\n' "$3"
	case $1 in *x*) set -x ;; esac
}
case $1 in *a*) set -a ;; esac
shift
`
}

// tmateOpening starts tmate only once the operator's server is in its settings, or it would turn to its public one.
const tmateOpening = `drone_tmate() {
	[ -n "${DRONE_TMATE_HOST-}" ] && printf 'set -g tmate-server-%s %s\n' host "$DRONE_TMATE_HOST" port "${DRONE_TMATE_PORT-}" \
		rsa-fingerprint "${DRONE_TMATE_FINGERPRINT_RSA-}" \
		ed25519-fingerprint "${DRONE_TMATE_FINGERPRINT_ED25519-}" >>"$HOME/.tmate.conf" && /usr/drone/bin/tmate -F
}
trap '[ $? -eq 0 ] || drone_tmate || :' EXIT
`

func (s Step) shell() string {
	var text strings.Builder
	// The launcher reads the lines of comment at the top.
	fmt.Fprintf(&text, "# %s %t %t %t %s", s.Token, s.Gated, s.Measure, s.Program == "", oneField(s.Workspace))
	if s.Timeout > 0 || s.Retries > 0 {
		fmt.Fprintf(&text, " %.0f %d", s.Timeout.Seconds(), s.Retries)
	}
	text.WriteString("\n#")
	for _, dir := range s.MemoryDirs {
		if !strings.Contains(dir, "\n") { // which would end the comment
			text.WriteString(" " + shellQuote(dir))
		}
	}
	text.WriteString("\n")
	var hook string
	if !s.OpenUntil.IsZero() {
		fmt.Fprintf(&text, "# %d\n%s", s.OpenUntil.Unix(), saveDefinition)
		hook = "\t" + saveCall + "\n"
	}
	text.WriteString(shellOpening + nextDefinition(hook))
	if s.WorkingDir != "" {
		// The step's PATH may lack the system's folders.
		fmt.Fprintf(&text, "[ -d %[1]s ] || PATH=/usr/bin:/bin:/busybox:$PATH mkdir -p %[1]s || exit 1\n%[2]sunset OLDPWD\n", shellQuote(s.WorkingDir), Enter(s.WorkingDir))
	}
	if s.Tmate {
		text.WriteString(tmateOpening)
	}
	if s.Program != "" {
		text.WriteString("exec " + shellQuote(s.Program) + "\n")
	}
	text.WriteString("set -e\n")
	for i, enclosed := range enclosures(s.Commands) {
		written, echo := s.Commands[i], nextFunction
		if enclosed != notEnclosed {
			echo = `printf '%s\n'`
		}
		command := prepare(written, enclosed)
		text.WriteString(echo + " " + shellQuote(echoed(written)) + "\n" + command.text + commandEnd)
		// The last command's status is the step's.
		if command.hidesFailure && i < len(s.Commands)-1 {
			text.WriteString(goesOn)
		}
	}
	return text.String()
}

// Enter gives a line of shell that changes to dir, or else fails.
func Enter(dir string) string { return "cd " + shellQuote(dir) + " || exit 1\n" }

func echoed(command string) string { return "+ " + strings.TrimRight(command, "\n") }

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
