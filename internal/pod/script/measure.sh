# shellcheck shell=sh disable=SC2154 # launch.sh sets the token and the workspace

# The launcher's measuring. Its notes are NAME=VALUE, and figures.go reads them. Faulty arithmetic
# ends a shell, so all of it is done in subshells, whose end does not concern the step.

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
	__peak=$__memory/memory.max_usage_in_bytes __events=$__memory/memory.oom_control
	[ -z "$__unified" ] || __memory=$__unified __peak=$__unified/memory.peak __events=$__unified/memory.events
	# This count leaves out the containers that a step starts, which may have limits of their own.
	export __oom_file="$__events${__unified:+.local}"
}

# A step may look for a process called sleep, or kill it. So nap reads from a silent pipe where
# the shell can time a read, and otherwise runs sleep under another name, if that still works.
# shellcheck disable=SC3045,SC2329 # read -t is tried before it is used, and nap is called below
choose_nap() {
	if [ -z "$(read -r -t 0.001 __nothing 2>&1 <&5)" ]; then
		nap() { read -r -t "$1" __nothing <&5; }
	elif __sleep=$(command -v sleep) && /proc/self/fd/7 0 7<"$__sleep" >/dev/null; then
		nap() { /proc/self/fd/7 "$1" 7<"$__sleep" >/dev/null; }
	else
		nap() { sleep "$1" >/dev/null; }
	fi
}

# look FILE [KEY] sets __value to a file's first word, or to the last figure in its line for KEY.
look() {
	[ -r "$1" ] && while read -r __key __value; do
		[ -n "${2-}" ] || __value=$__key
		[ "$__key" != "${2-$__key}" ] || { __value=${__value##*=} && return; }
	done <"$1"
	__value=
}

# note NAME FILE [KEY] adds what look finds to the notes.
note() {
	__name=$1
	shift
	look "$@"
	__notes="$__notes${__value:+ $__name=$__value}"
}

# The counters are noted twice: before the step, and in each report. A starved shell waits between any two
# readings, and that distorts the time in which the step was not kept waiting. So the wait is read right
# beside the clock, and within its span, where what is left of the error cannot raise the need.
note_cpu() {
	if [ -n "$__unified" ]; then
		note cpu_us "$__unified/cpu.stat" usage_usec
		note throttled_us "$__unified/cpu.stat" throttled_usec
	else
		note cpu_ns "$__cpuacct/cpuacct.usage"
		note throttled_ns "$__cpu/cpu.stat" throttled_time
	fi
}

note_wait() { [ -z "$__unified" ] || note waited_us "$__unified/cpu.pressure" full; }

# read_clock sets __now to the hundredths of a second since the step began.
read_clock() {
	look /proc/uptime
	case $__value in *.??) __now=$(((${__value%.*} - ${__began%.*}) * 100 + 1${__value#*.} - 1${__began#*.})) ;; esac
}

# sample_memory raises two marks: __held, of what the kernel cannot reclaim, and __spare, of page cache
# and the kernel's own memory. A shell reads byte by byte, so it stops at the last line that it needs.
sample_memory() {
	__private='' __cache=0 __shared=0 __kernel=0 __dirty=0
	while read -r __key __value; do
		case $__key in
		anon | rss) __private=$__value ;;
		file | cache) __cache=$__value ;;
		kernel) __kernel=$__value ;;
		shmem) __shared=$__value ;;
		file_dirty | dirty) __dirty=$__value && break ;;
		esac
	done <"$__memory/memory.stat"
	[ -n "$__private" ] || return
	[ -n "$__unified" ] || { look "$__memory/memory.kmem.usage_in_bytes"; __kernel=${__value:-0}; }
	[ $((__private + __shared)) -le "$__held" ] || __held=$((__private + __shared))
	[ $((__cache - __shared + __kernel)) -le "$__spare" ] || __spare=$((__cache - __shared + __kernel))
}

# count_workspace TENTHS prints the workspace's size in KiB as its first word, or nothing if
# counting its files takes more than so many tenths of a second, or 5 s.
count_workspace() {
	cd "$__workspace" || return
	__limit=$(($1 < 50 ? $1 : 50))
	du -skx . &
	__du=$!
	{ nap "$((__limit / 10)).$((__limit % 10))"; kill -KILL "$__du"; } >/dev/null &
	wait "$__du"
	kill -KILL $!
}

# read_cost sets __cost to the CPU time of this shell's ended children, in hundredths of a second.
# shellcheck disable=SC2086 # the file's fields
read_cost() {
	read -r __value </proc/self/stat
	set -- $__value
	__cost=$((${16} + ${17}))
}

# watch_workspace counts if the page cache suggests that the step has written 8 MiB, and then rests
# for a second and 300 times what the count has cost. The kernel can drop those pages between two
# samples, so it also counts 10 s after each rest.
watch_workspace() {
	[ "$__now" -lt $((__count_due + 1000)) ] || __wrote=1
	[ "$__dirty" -lt 8388608 ] && [ $((__cache - __counted_cache)) -lt 8388608 ] || __wrote=1
	[ -n "$__wrote" ] && [ "$__now" -ge "$__count_due" ] || return 0
	read_cost
	__cost_before=$__cost
	__size=$(count_workspace $((__now < 3000 ? 1 : __now / 3000)))
	__size=${__size%%[!0-9]*}
	[ -z "$__size" ] || __wrote='' __counted_cache=$__cache __kib=$((__size > __kib ? __size : __kib))
	read_cost
	__count_due=$((__now + 100 + (__cost - __cost_before) * 300))
}

note_figures() {
	__notes=$__first_notes
	note_cpu
	note_wait
	note uptime /proc/uptime
	note peak "$__peak"
	note kills "$__events" oom_kill
	__notes="$__notes${__private:+ cache=$__cache shared=$__shared} held=$__held spare=$__spare most_kib=$__kib"
}

# The runner takes a report out of the output again, also from the middle of a line.
report() { printf '\036%s:%s used%s\n' drone "$__token" "$1"; }

# A step that is killed leaves only its last report. One is due when a process was
# killed, when a mark or the step's age has grown by an eighth, and after 30 s.
report_if_due() {
	look "$__events" oom_kill
	[ "$__now" -ge "$__report_due" ] || [ "$__value" != "$__kills" ] || [ "$__held" -gt "$__held_due" ] || [ "$__kib" -gt "$__kib_due" ] || return 0
	__kills=$__value __held_due=$((__held * 9 / 8 + 1048576)) __kib_due=$((__kib * 9 / 8))
	__report_due=$((__now + (__now < 23200 ? 100 + __now / 8 : 3000)))
	note_figures
	report "$__notes"
}

# sample runs beside the step until it is killed, and keeps its marks in the file at descriptor 6.
sample() {
	trap '' TERM HUP USR1 USR2
	exec 3>&- 4<&-
	__wrote='' __counted_cache=0 __count_due=0 __report_due=0
	while :; do
		__before=$__now
		nap 0.5
		read_clock
		# Not every sleep takes a fraction.
		[ $((__now - __before)) -ge 10 ] || sleep 1 >/dev/null || exit
		sample_memory
		watch_workspace
		[ -z "$__pipe" ] || echo "$__held $__spare $__kib" 1<>/proc/self/fd/6
		report_if_due
	done
}

prepare_measuring() {
	__notes='' __now=0 __held=-1 __spare=-1 __kib=-1
	choose_nap
}

start_measuring() {
	note uptime /proc/uptime
	__began=$__value
	note_wait
	note_cpu
	__first_notes=$__notes
	sample &
	__sampler=$!
}

# final_notes prints the figures at the step's end. Counting files gets 0.3 s, or a fiftieth of the step's
# time, and none if the pod is being stopped.
final_notes() {
	__read='' __written=''
	if [ -n "$__pipe" ]; then
		read -r __held __spare __kib <&6 || __held=-1 __spare=-1 __kib=-1
		read -r __skip __skip __skip __skip __skip __read __written __skip <&4
	fi
	read_clock
	sample_memory
	note_figures
	printf '%s workspace_kib=' "$__notes${__written:+ read=$__read written=$__written}"
	[ -n "$__stopped" ] || count_workspace $((__now < 1500 ? 3 : __now / 500))
}

stop_measuring() {
	kill -KILL "$__sampler"
	__notes=$(final_notes)
}

# Under cgroup v2 a kill for memory ends the whole container. Elsewhere it takes one process,
# which a pipe or "|| true" can hide. The step fails all the same, measured or not.
fail_if_killed() {
	look "$__oom_file" oom_kill
	[ "${__value:-0}" != 0 ] || return 0
	case $__code in 0 | 78) __code=137 ;; esac
	[ "$__measured" = true ] || __notes=" kills=$__value"
}
