# Stops all of a step's processes, at its timeout and between its tries.

# The seconds between SIGTERM and SIGKILL.
__grace=5

# stop_processes fails if one is left, as that of another user is. Call it only in a subshell.
stop_processes() {
	ignore_stop_signals
	signal_step TERM
	signal_until_none 0 || signal_until_none KILL
}

# signal_until_none SIGNAL fails if a process outlasts the grace period.
signal_until_none() {
	start_clock
	while signal_step "$1"; do
		[ "$__now" -lt $((__grace * 100)) ] || return 1
		nap 0.1
		read_clock
	done
}

# signal_step SIGNAL reaches all of the container's processes but the launcher and the caller, and fails if there is none.
# Where the launcher is not process 1, it sees other containers too, and tells its own by their cgroup.
signal_step() {
	[ $$ != 1 ] || { kill "-$1" -1; return; }
	read_cgroup_of $$
	__own_cgroup=$__cgroup __found=''
	# A launcher that shares its parent's cgroup is in no container of its own.
	read_cgroup_of "$PPID"
	[ -n "$__own_cgroup" ] && [ "$__cgroup" != "$__own_cgroup" ] || return 1
	read -r __self __rest </proc/self/stat
	for __path in /proc/[0-9]*; do
		case ${__path#/proc/} in "$$" | "$__self") continue ;; esac
		read_cgroup_of "${__path#/proc/}"
		[ "$__cgroup" = "$__own_cgroup" ] || continue
		kill "-$1" "${__path#/proc/}"
		# A zombie does not count, as the pod's process 1 may be slow to reap it.
		read -r __rest <"$__path/stat" && case ${__rest##*) } in Z*) ;; *) __found=1 ;; esac
	done
	[ -n "$__found" ]
} 2>/dev/null

# read_cgroup_of PID sets __cgroup to the line that names a process's cgroup.
read_cgroup_of() {
	while read -r __cgroup; do
		case $__cgroup in *[:,]memory[:,]* | 0::*) return ;; esac
	done <"/proc/$1/cgroup"
	__cgroup=
}
