package script

import "fmt"

// portCheck exits with 0 if the kernel lists a listener on a port, given in hexadecimal. As for the kubelet's
// own check, one on localhost does not count: some databases listen there while they set themselves up.
const portCheck = `for __file in /proc/net/tcp /proc/net/tcp6; do
[ -r $__file ] || continue
while read -r __slot __local __remote __state __rest; do
case $__local:$__state in *7F:????:* | 00000000000000000000000001000000:*) ;; *:%04X:0A) exit 0 ;; esac
done <$__file
done
exit 1`

// PortCheck is the command of a probe that looks for a service's port from inside its container.
func PortCheck(port int) []string { return []string{"/bin/sh", "-c", fmt.Sprintf(portCheck, port)} }
