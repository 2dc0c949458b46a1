# shellcheck shell=sh disable=SC2154

# Removes all that a build has left in a daemon but the builder's cache, so that the next daemon seems new.

__pid_file=/var/run/docker.pid __client_socket=''

# ask runs Docker's client with none of the step's settings. Its folder can name programs to run, so it is where no workspace can be.
ask() { env -i "PATH=$PATH" DOCKER_CONFIG=/proc/none DOCKER_BUILDKIT=0 docker --host "$__client_socket" "$@"; }

# tidy_and_stop SOCKET fails if anything else may be left.
tidy_and_stop() {
	__client_socket=$1
	set -- "$__layers"/*/data
	__keep=$((__share / $#))
	remove_containers && remove_images && prune_builder && stop_daemon && has_only_layers && remove_records
} >/dev/null 2>&1

# recover_layers tidies after a daemon that was killed, with one that no client knows.
recover_layers() {
	# Docker would start these again. Only it can remove a container's own layer.
	for __file in "$__data"/containers/*/hostconfig.json; do
		[ ! -e "$__file" ] || sed -i 's/"RestartPolicy":{"Name":"[a-z-]*"/"RestartPolicy":{"Name":"no"/' "$__file" || return
	done
	rm -rf "$__data/swarm" "$__data/plugins" && mount_layers || return
	__client_socket=unix:///var/run/drone-layers.sock
	"$__dockerd" --host $__client_socket --bridge none --iptables=false &
	__recovering=$! __tries=600
	until ask version || [ $__tries = 0 ] || ! kill -0 $__recovering; do
		sleep 0.1
		__tries=$((__tries - 1))
	done
	tidy_and_stop $__client_socket
	__recovered=$?
	kill -KILL $__recovering
	wait $__recovering
	unmount_layers
	return $__recovered
} >/dev/null 2>&1

remove_containers() {
	__ids=$(ask ps --all --quiet) || return
	# shellcheck disable=SC2086 # a list
	[ -z "$__ids" ] || ask rm --force $__ids
}

# remove_images leaves no name, so that a base image is looked up again. BuildKit holds its layers without any image. The
# classic builder's cache is images that have a parent, of which the newest stay.
remove_images() {
	__names=$(ask images --digests --format '{{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}' | tr ' ' '\n' | grep -v '<none>')
	# shellcheck disable=SC2086 # a list
	[ -z "$__names" ] || ask rmi --force --no-prune $__names
	__ids=$(ask images --quiet) || return
	[ -n "$__ids" ] || return 0
	# shellcheck disable=SC2086 # a list
	__ids=$(ask image inspect --format '{{.Id}} {{.Size}} {{.Parent}}' $__ids) || { ask image prune --all --force; return; }
	__ids=$(echo "$__ids" | awk -v keep="$__keep" '!$3 || (kept += $2) > keep + 0 { print $1 }')
	# shellcheck disable=SC2086 # a list
	[ -z "$__ids" ] || ask rmi --force $__ids
}

# prune_builder drops the copies of the builds' contexts, which have the workspace's files, and then what has been unused for longest.
prune_builder() {
	prune --filter type=source.local || return
	# Counting the layers takes a while, and is needless if the whole claim has less than they may keep.
	# shellcheck disable=SC2046 # five numbers
	set -- $(stat -f -c '%b %f %S %d %c' "$__layers")
	[ $((($1 - $2) * $3)) -gt $((__keep * 2 / 3)) ] || [ "$4" -lt $(($5 / 2)) ] || return 0
	# BuildKit counts a base image as nothing, so old ones have to go by their age.
	measure_images
	for __age in 72h 24h 4h $(($(date +%s) - __opened + 1))s; do
		[ "$__image_bytes" -gt $((__keep * 2 / 3)) ] || break
		prune --filter "until=$__age" || return
		measure_images
	done
	[ "$__image_bytes" -lt "$__keep" ] || __image_bytes=$__keep
	# It counts no inodes either, of which many small files leave too few.
	for __part in 1 2 4; do
		prune --keep-storage $(((__keep - __image_bytes) / __part)) || return
		# shellcheck disable=SC2046 # two numbers
		set -- $(stat -f -c '%d %c' "$__layers")
		[ "$1" -lt $(($2 / 2)) ] || break
	done
}

prune() { ask builder prune --force --all "$@"; }

# measure_images sets __image_bytes to the size of the layers that came from an image or went into one.
measure_images() {
	__image_bytes=$(awk '{ sum += $1 } END { printf "%.0f", sum }' /dev/null "$__data"/image/*/layerdb/sha256/*/size)
	__image_bytes=${__image_bytes:-0}
}

# stop_daemon fails if the daemon does not close its data in time. Its last acts are to stop its own
# containerd, to sleep for a second, and to remove its file. Nothing waits for the last two.
stop_daemon() {
	__containerd=$(cat /var/run/docker/containerd/containerd.pid) && kill -0 "$__containerd" || __containerd=''
	__pid=$(cat $__pid_file) && kill "$__pid" || return 1
	__tries=400
	while [ -e $__pid_file ] && [ $__tries != 0 ] && kill -0 "${__containerd:-$__pid}"; do
		sleep 0.05
		__tries=$((__tries - 1))
	done
	[ ! -e $__pid_file ] || { kill -KILL "$__pid"; rm -f $__pid_file; }
	[ $__tries != 0 ]
} 2>/dev/null

# has_only_layers finds what a client has made while the daemon was being tidied.
has_only_layers() {
	[ -z "$(ls -A "$__data/containers")" ] && ! grep -q sha256 "$__data"/image/*/repositories.json
}

# remove_records removes the builds' history with their logs, which no mask has covered, and the records of containers and networks.
remove_records() (
	cd "$__data" || exit
	# The history names each log, trace, error and provenance by its media type and its digest. Older clients cannot remove them.
	for __blob in $(cat buildkit/history*.db | tr -cd 'a-z0-9:' | grep -oE '(statusv0|otlpjsonv0|statusproto|intotojson)sha256:[0-9a-f]{64}'); do
		rm -f "buildkit/content/blobs/sha256/${__blob#*:}" "containerd/daemon/io.containerd.content.v1.content/blobs/sha256/${__blob#*:}"
	done
	# Where Docker has no layers of its own, containerd has them.
	for __store in image/*/layerdb; do [ ! -d "$__store" ] || rm -rf containerd; done
	rm -rf buildkit/history*.db containers network plugins swarm tmp-old && rm -rf tmp
)
