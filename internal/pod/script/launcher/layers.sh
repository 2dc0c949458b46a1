# Measures the disk that a Docker daemon takes on the node. It counts beside the step, and holds nothing up.

# watch_layers starts count_layers, once a daemon has made its folders.
watch_layers() {
	__layers=${PLUGIN_STORAGE_PATH:-/var/lib/docker}
	[ -z "$__layers_counter" ] && [ -d "$__layers/network" ] || return 0
	count_layers &
	__layers_counter=$!
}

# count_layers reports each new high. After each count it rests for a second and 50 times what that has cost.
count_layers() {
	# SIGTERM has to end it between two tries.
	trap - TERM
	exec 2>/dev/null
	__layers_kib=0
	while :; do
		read_children_cpu
		__cpu_before=$__children_cpu
		__size=$(cd -P "$__layers" && is_pods_own_disk && exec du -skx .)
		__size=${__size%%[!0-9]*}
		[ "${__size:-0}" -le "$__layers_kib" ] || { __layers_kib=$__size && report "stored layers_kib=$__size"; }
		read_children_cpu
		tick $((1 + (__children_cpu - __cpu_before) / 2))
	done
}

# is_pods_own_disk tells whether the working directory is in the container's own files, an image's volume or an emptyDir
# on disk. It is false of a claim, a host volume and the workspace. A daemon's start can change that, so it is asked each time.
is_pods_own_disk() {
	__mount=
	while read -r __skip __skip __skip __source __point __rest; do
		case $PWD/ in "$__point"/*) __mount="$__source/ $__rest" ;; esac
	done </proc/self/mountinfo
	case $__mount in
	*/kubernetes.io~empty-dir/workspace/*) return 1 ;;
	'' | *' - overlay '* | */containers/*/volumes/* | */kubernetes.io~empty-dir/*) ;;
	*) return 1 ;;
	esac
}
