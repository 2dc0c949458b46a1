# A step's timeout and retries. The launcher enforces them, so they hold while no runner watches.

# The seconds between two tries.
__pause=3

run_tries() {
	__try=1
	while :; do
		[ "$__retries" = 0 ] || export DRONE_STEP_TRY="$__try"
		run_try
		decide_retry
		# The last try's figures go in the closing line.
		[ "$__decision" != retry ] || report_figures
		report "tried number=$__try code=$__code timed_out=${__timed_out:-0} decision=$__decision"
		[ "$__decision" = retry ] || return 0
		on_stop 'exit 143'
		[ -z "$__stopped" ] || exit 143
		# A signal interrupts wait, but not a command in the foreground.
		nap "$__pause" &
		wait $!
		__try=$((__try + 1)) __figures=''
		open_pipes
	done
}

# run_try sets __code, and __timed_out if the try has reached its timeout. A timeout of 0 is none.
run_try() {
	__timed_out=''
	start_measuring
	if [ "$__timeout" != 0 ]; then
		trap '__timed_out=1' ALRM
		run_timer &
		__timer=$!
	fi
	run_script
	if [ "$__timeout" != 0 ]; then
		trap : ALRM
		kill -KILL "$__timer" 2>/dev/null
	fi
	if [ -n "$__timed_out" ]; then
		kill_sampler
		(stop_processes)
		# The supervisor may have been killed too, so nothing may wait for its second line.
		exec 4</dev/null
		__code=124
	fi
	stop_measuring
	fail_if_oom_killed
}

# run_timer runs beside a try until it is killed. Its naps are short, as a shell that runs sleep for them leaves the last one behind.
# It repeats SIGALRM, since one that comes just before the launcher's wait does not end that.
run_timer() {
	ignore_stop_signals
	exec 3>&- 4<&-
	start_clock
	while :; do
		tick 1
		[ "$__now" -ge $((__timeout * 100 - 1)) ] || continue
		kill -ALRM $$
		# With no pipe, the launcher hears no signal until the script has ended.
		[ -n "$__pipe" ] || stop_processes
	done
}

# decide_retry sets __decision, whose values tries.go lists, and stops the try's processes if another is due.
# Under cgroup v2 a kill for memory ends the launcher too, so for the same result on any node, it ends the tries.
decide_retry() {
	read_value "$__events" oom_kill
	if has_passed || [ "$__try" -gt "$__retries" ]; then
		__decision=end
	elif [ "${__value:-0}" != 0 ]; then
		__decision=memory
	elif [ -z "$__stopped" ] && ! (stop_processes); then
		__decision=leftovers
	elif [ -n "$__stopped" ]; then
		__decision=signal
	else
		__decision=retry
	fi
}
