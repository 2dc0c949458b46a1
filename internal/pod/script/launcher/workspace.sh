# Measures the workspace. Counting its files can cost more than the step does, so only a short count holds up
# the closing line. The others run in the background: beside the step, and after it if the short one was too short.

# count_workspace TENTHS prints the workspace's size in KiB as its first word, or nothing if
# counting takes more than so many tenths of a second. Call it only in a subshell.
count_workspace() {
	cd "$__workspace" || return
	command -v du >/dev/null || { echo 'the image has no du, so the workspace is not measured' >&2 && return; }
	# From here on errors are normal: files vanish or are another user's, and one of the two jobs ends first.
	exec 2>/dev/null
	du -skx . &
	__du=$!
	{ nap "$(($1 / 10)).$(($1 % 10))"; kill -KILL "$__du"; } >/dev/null &
	wait "$__du"
	kill -KILL $!
}

# owes_count tells whether count_late is due.
owes_count() {
	case $__figures in *' workspace_kib=') lingers && command -v du >/dev/null ;; *) return 1 ;; esac
}

# count_late takes up to 30 s after the closing line. The runner reads the size from the container's status: see workspace.go.
count_late() {
	(printf workspace_kib= && count_workspace 300) >/dev/termination-log &
	# A stop signal interrupts wait, but not a command in the foreground.
	wait $!
}

# read_children_cpu sets __children_cpu to the CPU time of this shell's ended children, in hundredths of a second.
# shellcheck disable=SC2086 # the file's fields
read_children_cpu() {
	read -r __value </proc/self/stat
	set -- $__value
	__children_cpu=$((${16} + ${17}))
}

# sample_workspace raises __most_kib, and waits for nothing. It starts a count if the page cache suggests that the step has
# written 8 MiB, and after its end rests for a second and 300 times what it has cost. The kernel can drop
# those pages between two samples, so it also counts 10 s after each rest.
sample_workspace() {
	[ "$__now" -lt $((__count_due + 1000)) ] || __wrote=1
	[ "$__dirty" -lt 8388608 ] && [ $((__cache - __counted_cache)) -lt 8388608 ] || __wrote=1
	if [ -n "$__counter" ]; then
		read_count || return 0
		wait "$__counter"
		read_children_cpu
		__counter='' __count_due=$((__now + 100 + (__children_cpu - __cpu_before) * 300))
	elif [ -n "$__wrote" ] && [ -n "$__pipe" ] && [ "$__now" -ge "$__count_due" ]; then
		read_children_cpu
		# SIGTERM has to end it between two tries.
		(trap - TERM && cd "$__workspace" && exec du -skx .) >>/proc/self/fd/9 2>/dev/null &
		__counter=$! __cpu_before=$__children_cpu __counted_cache=$__cache __wrote=''
	fi
}

# read_count raises __most_kib by a count that has ended since its last call, and fails if there is none.
read_count() {
	read -r __size <&9 || return
	__size=${__size%%[!0-9]*}
	[ "$__size" -le "$__most_kib" ] || __most_kib=$__size
}
