# Measures what the step uses. It only collects the kernel's figures, as " NAME=VALUE" in __figures.
# figures.go lists them, and works out what they mean.

# start_measuring reads the counters, and starts the sampler. A highest figure is -1 until it has been sampled.
start_measuring() {
	[ "$__measured" = true ] || return 0
	__using=-1 __held=-1 __spare=-1 __most_kib=-1 __files=''
	read_start_figures
	run_sampler &
	__sampler=$!
}

# read_start_figures starts the clock, and sets __start_figures.
read_start_figures() {
	start_clock
	__figures=${__began:+ start_uptime=$__began}
	add_cpu_wait start_
	add_cpu_time start_
	__start_figures=$__figures
}

# stop_measuring leaves the final figures in __figures.
stop_measuring() {
	[ "$__measured" = true ] || return 0
	kill_sampler
	__figures=$(print_final_figures)
	# du ends its line with a tab and the folder's name.
	__figures=${__figures%?.}
	relay_services
}

# A timeout, or the step itself, may have killed it already.
kill_sampler() { [ "$__measured" = false ] || kill -KILL "$__sampler" 2>/dev/null; }

# run_sampler runs beside the step until it is killed, and saves its highest figures at descriptor 6.
run_sampler() {
	ignore_stop_signals
	exec 3>&- 4<&-
	__wrote='' __counter='' __counted_cache=0 __count_due=0 __report_due=0 __layers_counter=''
	while :; do
		tick 0.5
		# The first report shows what a plugin has left, before the step can delete it.
		__files=
		[ "$__report_due" != 0 ] || look_at_files
		sample_memory
		sample_workspace
		watch_layers
		[ -z "$__pipe" ] || echo "$__held $__spare $__most_kib" 1<>/proc/self/fd/6
		if is_report_due; then
			plan_next_report
			collect_figures
			report_figures
			relay_services
		fi
		report_errors
	done
}

# A pod grows by these reports, and a step that is killed leaves only its last. So one is due when a process was killed,
# when the memory has grown by a sixteenth, when the workspace or the step's age has by an eighth, and after 30 s.
# The runner may give up a pod for what its node's steps are using, so one is also due when that has fallen by 3%.
is_report_due() {
	read_value "$__events" oom_kill
	[ "$__now" -ge "$__report_due" ] || [ "$__value" != "$__kills" ] || [ "$__held" -gt "$__held_due" ] || [ "$__most_kib" -gt "$__kib_due" ] ||
		[ "$__using" -lt "$__using_due" ]
}

# plan_next_report comes right after is_report_due, which has read the kills.
plan_next_report() {
	__kills=$__value __held_due=$((__held * 17 / 16 + 1048576)) __using_due=$((__using * 31 / 32 - 4194304)) __kib_due=$((__most_kib * 9 / 8))
	__report_due=$((__now + (__now < 23200 ? 100 + __now / 8 : 3000)))
}

# Counting the workspace gets 0.3 s or a fiftieth of the step's time, up to 5 s, and none if the pod is being stopped.
print_final_figures() {
	__read='' __written=''
	if [ -n "$__pipe" ]; then
		read -r __held __spare __most_kib <&6 || __held=-1 __spare=-1 __most_kib=-1
		read_count
		# The supervisor's second line has the exit code and four other counters before read_bytes and write_bytes.
		read -r __skip __skip __skip __skip __skip __read __written __skip <&4
	fi
	read_clock
	look_at_files
	sample_memory
	collect_figures
	printf '%s workspace_kib=' "$__figures${__written:+ read=$__read written=$__written}"
	[ -n "$__stopped" ] || count_workspace $((__now < 1500 ? 3 : __now < 25000 ? __now / 500 : 50))
}

# The order matters. A shell that is starved of CPU waits between any two readings, and a wait that is counted
# outside the clock's span would raise the step's need. So the wait is read right after the clock
# in read_start_figures, and right before it here.
collect_figures() {
	__figures=$__start_figures
	add_cpu_time ''
	add_cpu_wait ''
	add_figure uptime /proc/uptime
	add_figure peak "$__peak"
	add_figure kills "$__events" oom_kill
	__figures="$__figures${__private:+ using=$__using cache=$__cache shared=$__shared$__files} held=$__held spare=$__spare most_kib=$__most_kib"
}

# add_figure NAME FILE [KEY] adds what read_value finds, if anything.
add_figure() {
	__name=$1
	shift
	read_value "$@"
	__figures="$__figures${__value:+ $__name=$__value}"
}

# add_cpu_time PREFIX and add_cpu_wait PREFIX add counters, with that prefix to their names.
add_cpu_time() {
	if [ -n "$__unified" ]; then
		add_figure "$1cpu_us" "$__unified/cpu.stat" usage_usec
		add_figure "$1throttled_us" "$__unified/cpu.stat" throttled_usec
	else
		add_figure "$1cpu_ns" "$__cpuacct/cpuacct.usage"
		add_figure "$1throttled_ns" "$__cpu/cpu.stat" throttled_time
	fi
}

add_cpu_wait() { [ -z "$__unified" ] || add_figure "$1waited_us" "$__unified/cpu.pressure" full; }
