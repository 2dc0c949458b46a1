# shellcheck shell=sh disable=SC2154 # launch.sh sets the rest

# A step's timeout and retries. The launcher keeps them, so they hold while no runner watches. tries.go reads its lines.

# The seconds between SIGTERM and SIGKILL, and between two tries.
__grace=5 __pause=3

# read_group PID sets __group to the line that names a process's cgroup.
read_group() {
	while read -r __group; do
		case $__group in *[:,]memory[:,]* | 0::*) return ;; esac
	done <"/proc/$1/cgroup"
	__group=
}

# signal_step SIGNAL reaches all of the container's processes but the launcher and the caller, and fails if there is none.
# Where the launcher is not process 1, it sees other containers too, and tells its own by their cgroup.
signal_step() {
	[ $$ != 1 ] || { kill "-$1" -1; return; }
	read_group $$
	__own_group=$__group __found=''
	# A launcher that shares its parent's cgroup is in no container of its own.
	read_group "$PPID"
	[ -n "$__own_group" ] && [ "$__group" != "$__own_group" ] || return 1
	read -r __self __rest </proc/self/stat
	for __path in /proc/[0-9]*; do
		case ${__path#/proc/} in "$$" | "$__self") continue ;; esac
		read_group "${__path#/proc/}"
		[ "$__group" = "$__own_group" ] || continue
		kill "-$1" "${__path#/proc/}"
		# The pod's process 1 may be slow to reap.
		read -r __rest <"$__path/stat" && case ${__rest##*) } in Z*) ;; *) __found=1 ;; esac
	done
	[ -n "$__found" ]
}

start_clock() {
	look /proc/uptime
	__began=$__value __now=0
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

# stop_processes fails if one is left, as that of another user is.
stop_processes() {
	trap '' TERM HUP USR1 USR2
	signal_step TERM
	signal_until_none 0 || signal_until_none KILL
}

# keep_time runs beside a try until it is killed. Its naps are short, as a shell that runs sleep for them leaves the last one behind.
# It repeats SIGALRM, since one that comes just before the launcher's wait does not end that.
keep_time() {
	trap '' TERM HUP USR1 USR2
	exec 3>&- 4<&-
	start_clock
	while :; do
		__before=$__now
		nap 1
		read_clock
		[ $((__now - __before)) -ge 10 ] || sleep 1 >/dev/null || exit
		[ "$__now" -ge $((__allowed * 100 - 1)) ] || continue
		kill -ALRM $$
		# With no pipe, the launcher hears no signal until the script has ended.
		[ -n "$__pipe" ] || stop_processes
	done
}

# run_try sets __code, and __late if the try has reached its timeout.
run_try() {
	__late=''
	[ "$__measured" = false ] || start_measuring
	if [ "$__allowed" != 0 ]; then
		trap '__late=1' ALRM
		keep_time &
		__timer=$!
	fi
	run_script
	if [ "$__allowed" != 0 ]; then
		trap : ALRM
		kill -KILL "$__timer"
	fi
	if [ -n "$__late" ]; then
		[ "$__measured" = false ] || kill -KILL "$__sampler"
		(stop_processes)
		# Nothing more is to be waited for in the pipe.
		exec 4</dev/null
		__code=124
	fi
	[ "$__measured" = false ] || stop_measuring
	fail_if_killed
}

# choose_sequel sets __sequel to what follows a try. On cgroup v2 a kill for memory ends the launcher
# too, so one ends the tries on any node.
choose_sequel() {
	look "$__events" oom_kill
	if [ "$__code" = 0 ] || [ "$__code" = 78 ] || [ "$__try" -gt "$__retries" ]; then
		__sequel=end
	elif [ "${__value:-0}" != 0 ]; then
		__sequel=memory
	elif [ -z "$__stopped" ] && ! (stop_processes); then
		__sequel=leftovers
	elif [ -n "$__stopped" ]; then
		__sequel=signal
	else
		__sequel=retry
	fi
}

run_tries() {
	__try=1
	while :; do
		[ "$__retries" = 0 ] || export DRONE_STEP_TRY="$__try"
		run_try
		choose_sequel
		[ "$__sequel" != retry ] || [ -z "$__notes" ] || report "$__notes"
		printf '\036%s:%s tried %s %s %s %s\n' drone "$__token" "$__try" "$__code" "${__late:-0}" "$__sequel"
		[ "$__sequel" = retry ] || return 0
		on_stop 'exit 143'
		[ -z "$__stopped" ] || exit 143
		nap "$__pause" &
		wait $!
		__try=$((__try + 1)) __notes=''
		open_pipe
	done
}
