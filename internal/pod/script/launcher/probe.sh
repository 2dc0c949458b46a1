# Measures a container that runs its image's own program. The kubelet starts this as a readiness probe: see probe.go.
# Nothing ends it but the container's end, so it has no last word, and reports often while the container is young.

# run_probe NUMBER TOKEN
run_probe() {
	__number=$1 __token=$2
	# The container may be privileged, and its workspace is the pipeline's.
	PATH=/usr/bin:/bin
	umask 022
	cd / && exec >/dev/null 5<&-
	find_cgroup
	choose_nap
	start_with_container
	__has_log='' __peak_due=0 __files=''
	__using=-1 __held=-1 __spare=-1 __most_kib=-1 __report_due=0 __layers_counter=''
	while :; do
		sample_memory
		# A rise of the kernel's peak may be one that the samples have missed.
		read_value "$__peak"
		[ "${__value:-0}" -le "$__peak_due" ] || __report_due=0 __peak_due=$((__value * 17 / 16 + 1048576))
		if is_report_due; then
			plan_next_report
			report_from_probe
		fi
		if [ -n "$__has_log" ]; then
			watch_layers
		else
			# A relay is too slow for a kill. The probe's success shows it in the pod's status.
			read_value "$__oom_file" oom_kill
			[ "${__value:-0}" = 0 ] || exit 0
		fi
		if [ "$__now" -lt 500 ]; then tick 0.2; else tick 0.5; fi
	done
}

# start_with_container sets the clock and __start_figures as if measuring had begun with the container, as its counters
# did. Where containers share their processes, process 1 is older. __owns_init is then empty, and measuring begins now.
# shellcheck disable=SC2086 # the file's fields
start_with_container() {
	read_cgroup_of $$
	__own_cgroup=$__cgroup
	read_cgroup_of 1
	read -r __value </proc/1/stat
	set -- ${__value##*) }
	if [ "$__cgroup" = "$__own_cgroup" ] && [ $# -ge 20 ]; then
		__owns_init=1 __began=$((${20} / 100)).$((${20} / 10 % 10))$((${20} % 10))
		__start_figures=" start_uptime=$__began start_waited_us=0 start_cpu_us=0 start_throttled_us=0 start_cpu_ns=0 start_throttled_ns=0"
	else
		__owns_init=
		read_start_figures
	fi
	__now=0
	read_clock
}

report_from_probe() {
	[ -n "$__has_log" ] || open_log
	collect_figures
	add_io
	if [ -n "$__has_log" ]; then
		report_figures
		relay_services
	elif [ -d "$__relay_dir" ]; then
		# One write to a file that is never empty, so that a reader finds a whole line.
		echo "used$__figures" 1<>"$__relay_dir/$__number"
	fi
}

# open_log makes the container's log the standard output, and sets __has_log. It fails where process 1 has changed its user,
# as databases do. A report ends an unfinished line, such as a card's, and the other stream could then come between
# its halves. So it prefers standard error, which a shell keeps from descriptor 10 on while it has redirected that.
# shellcheck disable=SC3013 # all three shells have -ef
open_log() {
	[ -n "$__owns_init" ] || return
	set -- /proc/1/fd/2
	if [ /proc/1/exe -ef /bin/sh ] || [ /proc/1/exe -ef /bin/bash ]; then
		set -- "$@" /proc/1/fd/1?
	fi
	for __stream in "$@" /proc/1/fd/1; do
		[ -p "$__stream" ] || continue
		__pipe_name=$(readlink "$__stream")
		# The runtime's pipe has no name, and no reader in the container. Any other carries the step's own data.
		case $__pipe_name in pipe:*) ;; *) continue ;; esac
		! has_reader "$__stream" || continue
		# Process 1 may have redirected it meanwhile.
		if command exec >>"$__stream" && [ "$(readlink /proc/$$/fd/1)" = "$__pipe_name" ]; then
			__has_log=1
			return
		fi
		exec >/dev/null
	done
}

# has_reader PIPE looks at the descriptors of the container's processes. The flags of a pipe's writing end are odd.
# shellcheck disable=SC3013 # all three shells have -ef
has_reader() {
	for __path in /proc/[0-9]*/fd/*; do
		[ "$__path" -ef "$1" ] || continue
		{ read -r __rest && read -r __rest; } <"${__path%/fd/*}/fdinfo/${__path##*/}"
		case $__rest in *[02]) return 0 ;; esac
	done
	return 1
}

# add_io adds what the container's processes and their ended children have read and written, if all of them show it.
add_io() {
	__read=0 __written=0
	for __path in /proc/[0-9]*/io; do
		__is_whole=
		while read -r __key __value; do
			case $__key in
			read_bytes:) __read=$((__read + __value)) ;;
			write_bytes:) __written=$((__written + __value)) __is_whole=1 && break ;;
			esac
		done <"$__path"
		[ -n "$__is_whole" ] || return 0
	done
	__figures="$__figures read=$__read written=$__written"
}
