# Finds and reads the container's cgroup, under v1 and v2.

# find_cgroup sets the folders __memory, __cpu, __cpuacct and __pids, and the files __peak, __events and __oom_file.
# __unified is the one folder of v2, and empty under v1. A privileged container sees the
# node's whole tree, and any other sees its own cgroup as the root.
find_cgroup() {
	__memory=/sys/fs/cgroup/memory __cpu=/sys/fs/cgroup/cpu __cpuacct=/sys/fs/cgroup/cpuacct __pids=/sys/fs/cgroup/pids __unified=
	[ ! -f /sys/fs/cgroup/cgroup.controllers ] || __unified=/sys/fs/cgroup
	while IFS=: read -r __id __controllers __path; do
		case ,$__controllers, in ,,) [ -z "$__unified" ] || [ ! -d "$__unified$__path" ] || __unified=$__unified$__path ;; esac
		case ,$__controllers, in *,memory,*) [ ! -d "$__memory$__path" ] || __memory=$__memory$__path ;; esac
		case ,$__controllers, in *,cpu,*) [ ! -d "$__cpu$__path" ] || __cpu=$__cpu$__path ;; esac
		case ,$__controllers, in *,cpuacct,*) [ ! -d "$__cpuacct$__path" ] || __cpuacct=$__cpuacct$__path ;; esac
		case ,$__controllers, in *,pids,*) [ ! -d "$__pids$__path" ] || __pids=$__pids$__path ;; esac
	done </proc/self/cgroup
	# Only the node's root lacks this file. A container finds that root where the node's tree is mounted over its own.
	[ -f "$__unified/memory.events" ] || __unified=
	__peak=$__memory/memory.max_usage_in_bytes __events=$__memory/memory.oom_control
	[ -z "$__unified" ] || __memory=$__unified __peak=$__unified/memory.peak __events=$__unified/memory.events
	# Unlike __events, this leaves out the containers that a step starts, which may have limits of their own.
	# The step's script reads it between its commands: see shell.go.
	export __oom_file="$__events${__unified:+.local}"
}

# read_value FILE [KEY] sets __value to a file's first word, or to the last figure in its line for KEY.
# It is empty if there is no such file or line.
read_value() {
	[ -r "$1" ] && while read -r __key __value; do
		[ -n "${2-}" ] || __value=$__key
		[ "$__key" != "${2-$__key}" ] || { __value=${__value##*=} && return; }
	done <"$1"
	__value=
}

# Under cgroup v2 a kill for memory ends the whole container. Under v1 it takes one process,
# which a pipe or "|| true" can hide. The step fails all the same, measured or not.
fail_if_oom_killed() {
	read_value "$__oom_file" oom_kill
	[ "${__value:-0}" != 0 ] || return 0
	! has_passed || __code=137
	[ "$__measured" = true ] || __figures=" kills=$__value"
}
