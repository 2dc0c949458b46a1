package script

import (
	"fmt"
	"os"
	"syscall"
	"testing"
)

const probeVariable = "SCRIPT_TEST_PROBE"

// The test binary doubles as a program that sets O_NONBLOCK on its output, as Node does, and as one that looks for it.
func init() {
	switch os.Getenv(probeVariable) {
	case "":
		return
	case "set":
		_, _ = syscall.SetNonblock(1, true), syscall.SetNonblock(2, true)
	case "set-stdout":
		_ = syscall.SetNonblock(1, true)
	}
	blocks := func(fd uintptr) bool {
		flags, _, _ := syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_GETFL, 0)
		return flags&syscall.O_NONBLOCK == 0
	}
	fmt.Println(blocks(1), blocks(2))
	os.Exit(0)
}

func TestAProgramThatMakesItsOutputNonBlockingLeavesThatOfLaterCommandsBlocking(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		probe := func(mode string) string { return probeVariable + "=" + mode + " " + shellQuote(os.Args[0]) }
		for name, commands := range map[string][]string{
			"an earlier command": {probe("set"), probe("look")},
			"a background job":   {probe("set") + " &\nwait\n" + probe("look")},
		} {
			if got, want := b.printed(commands...), "false false\ntrue true\n0"; got != want {
				t.Errorf("after %s: got %q, want %q", name, got, want)
			}
		}
		if got, want := b.printed(probe("set-stdout")), "false true\n0"; got != want {
			t.Errorf("an error message could be lost along with the output: got %q, want %q", got, want)
		}
	})
}
