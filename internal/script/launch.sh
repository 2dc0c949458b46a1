#!/bin/sh
# The first process of a step's container: launch.sh FILE NUMBER TOKEN [gate] [measure]
#
# It must work in any POSIX shell, as any user, on a read-only root. Its variables begin
# with __ because the step inherits whichever of them the pipeline has also set.
__file=/run/drone-scripts/steps/$1 __number=$2 __token=$3 __options=" $* "
exec 2>/dev/null

asked() { case $__options in *" $1 "*) ;; *) return 1 ;; esac; }

# The step's PATH may lack the system's folders.
tool() { PATH=$PATH:/usr/bin:/bin:/busybox "$@"; }

read_word() { read -r __go __open __next __build __stage __finished __failed __end; }

names_me() { case $1 in *",$__number,"*) ;; *) return 1 ;; esac; }

# A word that was cut short lacks its last field.
my_turn() { [ "$__go$__end" = go. ] && names_me "$__open"; }

turn_in_file() {
	read_word </run/drone/gate
	my_turn
}

# Looks often only when this step is next. It rings until it is killed, since a signal
# that comes just before the read of standard input does not end that read. Before
# bash 4.3 no signal does, so it also writes a line there.
watch_file() {
	until turn_in_file; do
		{ names_me "$__next" && tool sleep 0.1; } || tool sleep 1
	done
	while kill -USR1 $$; do
		echo >"/proc/$$/fd/0"
		tool sleep 0.1 || tool sleep 1
	done
}

pass_gate() {
	trap '__signal=1' USR1
	watch_file &
	__watcher=$!
	until turn_in_file; do
		read_word || [ -n "$__signal" ] || wait "$__watcher"
		! my_turn || break
	done
	kill -KILL "$__watcher"
	DRONE_FAILED_STEPS=
	[ "$__failed" = - ] || DRONE_FAILED_STEPS=$(printf '%b.' "$__failed")
	export DRONE_FAILED_STEPS="${DRONE_FAILED_STEPS%.}" DRONE_BUILD_STATUS="$__build" DRONE_STAGE_STATUS="$__stage" \
		DRONE_BUILD_FINISHED="$__finished" DRONE_STAGE_FINISHED="$__finished"
}

# An earlier step may have replaced the folder while this one waited in it.
enter_folder() {
	[ -d "$PWD" ] || tool mkdir -p "$PWD"
	cd "$PWD" 2>&1 || exit 1
	unset OLDPWD
}

write_netrc() {
	if [ -n "${DRONE_NETRC_FILE-}" ] && ! (umask 077 && printf '%s\n' "$DRONE_NETRC_FILE" >"$HOME/.netrc"); then
		printf '[runner] cannot write %s/.netrc, so git has no credentials here. Set HOME to a writable folder.\n' "$HOME"
	fi
	unset DRONE_NETRC_MACHINE DRONE_NETRC_USERNAME DRONE_NETRC_PASSWORD DRONE_NETRC_FILE
}

open_pipe() {
	__pipe=/dev/shm/.drone-$__token
	if tool mkfifo "$__pipe"; then
		# shellcheck disable=SC2094 # both ends of one pipe
		exec 3<>"$__pipe" 4<"$__pipe"
		tool rm -f "$__pipe"
	else
		__pipe=
	fi
}

# A shell cannot pass SIGTERM on while it waits for a command, and a command started with &
# ignores SIGINT for good. So the script runs under an orphan, which reports through the pipe.
run_script() {
	trap '__signal=1 __stopped=1; trap "" TERM; kill -TERM 0' TERM
	if [ -z "$__pipe" ]; then
		(exec /bin/sh "$__file" </dev/null 2>&1)
		__code=$?
		return
	fi
	(
		/bin/sh -c 'trap : TERM HUP INT QUIT USR1 USR2; kill -KILL $PPID; (exec /bin/sh "$0" </dev/null 2>&1 3>&-); echo $? >&3' "$__file" 4<&-
		:
	)
	exec 3>&-
	__code=137
	await_report
	# SIGTERM may have ended the reader before it could ignore the signal.
	[ -z "$__stopped" ] || await_report
}

# Process 1 has to reap the step's orphans, which a shell does in wait but not in read.
await_report() {
	(
		trap '' TERM HUP USR1 USR2
		read -r __report <&4
		exit "${__report:-$__code}"
	) &
	__reader=$! __signal=1
	while [ -n "$__signal" ]; do
		__signal=
		wait "$__reader"
		__code=$?
	done
}

# A privileged container sees the node's whole tree; any other sees its own group as the root.
find_groups() {
	__memory=/sys/fs/cgroup/memory __cpu=/sys/fs/cgroup/cpu __cpuacct=/sys/fs/cgroup/cpuacct __unified=
	[ ! -f /sys/fs/cgroup/cgroup.controllers ] || __unified=/sys/fs/cgroup
	while IFS=: read -r __id __controllers __path; do
		case ,$__controllers, in ,,) [ -z "$__unified" ] || [ ! -d "$__unified$__path" ] || __unified=$__unified$__path ;; esac
		case ,$__controllers, in *,memory,*) [ ! -d "$__memory$__path" ] || __memory=$__memory$__path ;; esac
		case ,$__controllers, in *,cpu,*) [ ! -d "$__cpu$__path" ] || __cpu=$__cpu$__path ;; esac
		case ,$__controllers, in *,cpuacct,*) [ ! -d "$__cpuacct$__path" ] || __cpuacct=$__cpuacct$__path ;; esac
	done </proc/self/cgroup
}

# note NAME FILE [KEY] adds NAME=VALUE to the closing line, from a file's first word or its line for KEY.
note() {
	[ -r "$2" ] || return
	while read -r __key __value; do
		[ -n "${3-}" ] || __value=$__key
		[ "$__key" != "${3-$__key}" ] || { __notes="$__notes $1=$__value" && return; }
	done <"$2"
}

note_cpu() {
	note uptime /proc/uptime
	__then=${__now-} __now=${__value%.*}
	if [ -n "$__unified" ]; then
		note cpu_us "$__unified/cpu.stat" usage_usec
		note throttled_us "$__unified/cpu.stat" throttled_usec
	else
		note cpu_ns "$__cpuacct/cpuacct.usage"
		note throttled_ns "$__cpu/cpu.stat" throttled_time
	fi
}

note_memory() {
	if [ -n "$__unified" ]; then
		note peak "$__unified/memory.peak"
		note cache "$__unified/memory.stat" file
		note shared "$__unified/memory.stat" shmem
	else
		note peak "$__memory/memory.max_usage_in_bytes"
		note cache "$__memory/memory.stat" cache
		note shared "$__memory/memory.stat" shmem
	fi
}

# Counting files takes time, so it gets 0.3 s, or a fiftieth of the step's own, up to 5 s.
note_workspace() {
	__limit=$(((${__now:-0} - ${__then:-0}) / 50))
	case $__limit in 0) __limit=0.3 ;; [1-4]) ;; *) __limit=5 ;; esac
	__size=$(
		PATH=$PATH:/usr/bin:/bin:/busybox
		du -skx "${DRONE_WORKSPACE:-.}" &
		__du=$!
		{ sleep "$__limit"; kill -KILL "$__du"; } >/dev/null &
		wait "$__du"
		kill -KILL $!
	)
	__notes="$__notes workspace_kib=${__size%%[!0-9]*}"
}

# A container's end keeps the node busy, so a step that passed lets the next one start first.
# Only process 1 can end the step's other processes now, as the container's end would.
linger() {
	if [ "$__code" = 0 ] && [ $$ = 1 ]; then
		kill -KILL -1
		tool sleep 0.5
	fi
}

close_log() { printf '\036%s:%s exit=%s\n' drone "$__token" "$1"; }

__signal='' __stopped='' __notes=''
trap 'exit 143' TERM
open_pipe
! asked measure || find_groups
! asked gate || pass_gate
# A reader that misses this line knows that the node has rotated the log.
printf '\036%s:%s begins\n' drone "$__token"
enter_folder
write_netrc
! asked measure || note_cpu
run_script
[ -n "$__stopped" ] || ! asked measure || { note_cpu; note_memory; note_workspace; }
# After SIGTERM only the pod's status can tell whether the step passed, and an
# evicted pod whose containers all exit with 0 shows no reason.
if [ -z "$__stopped" ]; then
	close_log "$__code$__notes"
	linger
elif [ "$__code" = 0 ]; then
	close_log stopped
	__code=143
fi
exit "$__code"
