# Reads the step's memory from its cgroup, and the files that any step has put in memory from their filesystems.

# sample_memory sets __private, __cache, __shared, __dirty, and __using, which is all that the kernel cannot reclaim.
# __held is the highest __using so far, and __spare the most page cache and kernel caches. A shell reads
# byte by byte, so it stops at the last line that it needs.
sample_memory() {
	__private='' __cache=0 __shared=0 __dirty=0 __kernel=0 __pinned=0 __slab_cache=0 __sockets=0
	while read -r __key __value; do
		case $__key in
		anon | rss) __private=$__value ;;
		file | cache) __cache=$__value ;;
		shmem) __shared=$__value ;;
		file_dirty) __dirty=$__value ;;
		dirty) __dirty=$__value && break ;;
		kernel) __kernel=$__value ;;
		sock) __sockets=$__value ;;
		kernel_stack | pagetables | percpu) __pinned=$((__pinned + __value)) ;;
		slab_reclaimable) __slab_cache=$__value ;;
		slab_unreclaimable) __pinned=$((__pinned + __value)) && break ;;
		esac
	done <"$__memory/memory.stat"
	[ -n "$__private" ] || return
	if [ -n "$__unified" ]; then
		# Only the total, which Linux shows since 5.18, has the pipes.
		__pinned=$((__kernel - __slab_cache > __pinned ? __kernel - __slab_cache : __pinned))
	else
		split_kernel_memory
	fi
	__using=$((__private + __shared + __pinned + __sockets))
	[ "$__using" -le "$__held" ] || __held=$__using
	__value=$((__cache - __shared + __slab_cache))
	[ "$__value" -le "$__spare" ] || __spare=$__value
}

# split_kernel_memory sets __pinned and __slab_cache under cgroup v1, which shows only their sum. The part that the
# kernel cannot reclaim is taken to be all that the step's threads can account for: 128 KiB each, and the page tables of their memory.
split_kernel_memory() {
	read_value "$__pids/pids.current"
	__pinned=$((${__value:-0} * 131072 + __private / 256))
	read_value "$__memory/memory.kmem.usage_in_bytes"
	__kernel=${__value:-0}
	__pinned=$((__kernel < __pinned ? __kernel : __pinned))
	__slab_cache=$((__kernel - __pinned))
}

# look_at_files sets __files to the figures of the filesystems in __memory_dirs, if it can get them. Most steps
# have only an empty /dev/shm, which costs no fork. Call it before sample_memory: a file that is
# written between the two then counts as the step's own.
# shellcheck disable=SC2120 # it sets its own arguments
look_at_files() {
	eval "set -- $__memory_dirs"
	__terms=
	[ $# != 0 ] || return 0
	{ [ $# = 1 ] && is_empty "$1"; } || __terms=$(stat -f -c '%S*(%b-%f)+' "$@") || return
	__files=" filesystems=$# files=$((${__terms}0))"
}

is_empty() {
	for __path in "$1"/* "$1"/.[!.]*; do
		[ ! -e "$__path" ] || return 1
	done
}
