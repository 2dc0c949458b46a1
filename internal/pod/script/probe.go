package script

import (
	"slices"
	"strconv"
)

// A container that runs its image's own program has no launcher to start it. Under the old Role, a probe is the
// only way to run anything beside that program without harm to an image that has no shell. So the kubelet runs the
// launcher's sampler there as a readiness probe that does not end: see launcher/probe.sh.
//
// It reports in the container's log, as the launcher does. A service that has changed its user keeps its log from
// the probe. That probe leaves its last report in RelayDir, from where the samplers of the running steps pass it on.
// It also succeeds once a process is killed for lack of memory, so a container that turns ready has lost one.

// RelayDir is a volume that the services' probes write and all samplers read.
const RelayDir = "/run/drone-scripts/services"

// killWatchName is in the probes of 0.4.0 and 0.5.0, which only watched for kills. A runner takes over such pods.
const killWatchName = "drone-oom-watch"

// Probe is the command of that probe. Its container must mount Dir.
func Probe(number int, token string) []string {
	return []string{"/bin/sh", Dir + "/" + launcherFile, strconv.Itoa(number), token}
}

// ReadProbe tells that command from a probe that a policy or a webhook has set, and gives the token of its lines, if it prints any.
func ReadProbe(command []string) (token string, isOurs bool) {
	if len(command) == 4 && command[1] == Dir+"/"+launcherFile {
		return command[3], true
	}
	return "", slices.Contains(command, killWatchName)
}
