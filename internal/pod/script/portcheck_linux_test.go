package script

import (
	"net"
	"os/exec"
	"testing"
)

func TestAPortPassesItsCheckOnlyWhileItIsOpenToThePodsAddress(t *testing.T) {
	for _, c := range []struct {
		network, host string
		want          bool
	}{{"tcp4", "0.0.0.0", true}, {"tcp", "", true}, {"tcp4", "127.0.0.1", false}} {
		listener, err := net.Listen(c.network, c.host+":0")
		if err != nil {
			t.Fatal(err)
		}
		command := PortCheck(listener.Addr().(*net.TCPAddr).Port)
		passes := func() bool { return exec.Command(command[0], command[1:]...).Run() == nil }
		if got := passes(); got != c.want {
			t.Errorf("with a listener on %s, the check passes: %v", listener.Addr(), got)
		}
		if err := listener.Close(); err != nil || passes() {
			t.Errorf("the check passes after %s was closed (%v)", listener.Addr(), err)
		}
	}
}
