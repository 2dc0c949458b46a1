# Measures the workspace. Counting its files can cost more than the step does, so each count has a budget.

# count_workspace TENTHS prints the workspace's size in KiB as its first word, or nothing if
# counting takes more than so many tenths of a second, or 5 s. Call it only in a subshell.
count_workspace() {
	cd "$__workspace" || return
	command -v du >/dev/null || { echo 'the image has no du, so the workspace is not measured' >&2 && return; }
	__limit=$(($1 < 50 ? $1 : 50))
	# From here on errors are normal: files vanish or are another user's, and one of the two jobs ends first.
	exec 2>/dev/null
	du -skx . &
	__du=$!
	{ nap "$((__limit / 10)).$((__limit % 10))"; kill -KILL "$__du"; } >/dev/null &
	wait "$__du"
	kill -KILL $!
}

# read_children_cpu sets __children_cpu to the CPU time of this shell's ended children, in hundredths of a second.
# shellcheck disable=SC2086 # the file's fields
read_children_cpu() {
	read -r __value </proc/self/stat
	set -- $__value
	__children_cpu=$((${16} + ${17}))
}

# sample_workspace raises __most_kib. It counts if the page cache suggests that the step has written 8 MiB, and
# then rests for a second and 300 times what the count has cost. The kernel can drop
# those pages between two samples, so it also counts 10 s after each rest.
sample_workspace() {
	[ "$__now" -lt $((__count_due + 1000)) ] || __wrote=1
	[ "$__dirty" -lt 8388608 ] && [ $((__cache - __counted_cache)) -lt 8388608 ] || __wrote=1
	[ -n "$__wrote" ] && [ "$__now" -ge "$__count_due" ] || return 0
	read_children_cpu
	__cpu_before=$__children_cpu
	__size=$(count_workspace $((__now < 3000 ? 1 : __now / 3000)))
	__size=${__size%%[!0-9]*}
	[ -z "$__size" ] || __wrote='' __counted_cache=$__cache __most_kib=$((__size > __most_kib ? __size : __most_kib))
	read_children_cpu
	__count_due=$((__now + 100 + (__children_cpu - __cpu_before) * 300))
}
