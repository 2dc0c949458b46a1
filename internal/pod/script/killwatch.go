package script

import "slices"

// killWatch exits with 0 once the kernel's count of kills for memory in its container is above zero, and
// waits until then. Where the kernel kills all of a container's processes together, there is nothing to
// look for. It holds no "$(" and no "$$", which the kubelet would expand.
const killWatch = `PATH=/usr/bin:/bin:/busybox:$PATH __pause=0.5
cd /sys/fs/cgroup || exit 1
[ -r memory.oom.group ] && read -r __all <memory.oom.group && [ "$__all" = 1 ] && __pause=3600
while :; do
for __file in memory.events memory/memory.oom_control; do
[ -r $__file ] || continue
while read -r __line; do case $__line in 'oom_kill '[1-9]*) exit 0 ;; esac; done <$__file
done
sleep $__pause || sleep 1 || exit 1
done`

const killWatchName = "drone-oom-watch"

// KillWatch is the command of a readiness probe for a container that has no launcher. The container's status turns
// ready when one of its processes is killed for lack of memory. That way round, an image with no shell raises no alarm.
func KillWatch() []string { return []string{"/bin/sh", "-c", killWatch, killWatchName} }

// IsKillWatch tells that command, of any version, from a probe that a policy or a webhook has set.
func IsKillWatch(command []string) bool { return slices.Contains(command, killWatchName) }
