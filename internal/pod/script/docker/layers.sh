# shellcheck shell=sh disable=SC2034,SC2154

# Lends a daemon its directory of the cache. DRONE_LAYERS has that directory's name, the bytes that all
# of them may keep together, and the pod's name. Without it, no layers are kept. The directory has:
#
#   data       the daemon's data root, which has a tmp from the daemon's start until it has been tidied
#   maker      a digest of the version and the settings of the daemon that made the data
#   holder     the name of the pod that has it open, or had when it was killed
#   too-large  a mark that one build has filled the cache, as the next would

__root=/var/lib/docker __layers=/var/lib/drone-layers
__request=${DRONE_LAYERS-}
unset DRONE_LAYERS

say() { echo "layer cache: $*"; }

# open_layers SETTINGS MEND mounts the data over the daemon's data root, or fails. MEND is the function for what a
# killed daemon has left. It sets __socket, __home, __data, __share, __opened and __was_empty.
open_layers() {
	[ -n "$__request" ] && [ -d $__layers ] || return 1
	case $1 in *data-root* | *--graph* | *pidfile* | *userns-remap*) return 1 ;; esac
	__socket=$(printf '%s\n' "$1" unix:///var/run/docker.sock | grep -o 'unix://[^ "]*' | head -n 1)
	# One that is there already is another daemon's, perhaps the node's, whose containers and images tidying would remove.
	[ ! -S "${__socket#unix://}" ] || return 1
	__pod=${__request##* } __home=$__layers/${__request%% *} __share=${__request#* }
	__share=${__share%% *} __data=$__home/data __opened=$(date +%s)
	case $__share in '' | *[!0-9]*) return 1 ;; esac
	find $__layers -mindepth 1 -maxdepth 1 -mtime +7 -exec mv {} "$__layers/.trash-$__pod-$$" \; 2>/dev/null
	__refusal=$(take_layers 2>/dev/null) || { say "not used, as $__refusal." && return 1; }

	__maker=$({ "$__dockerd" --version && echo "$1"; } | sha256sum)
	# For an fsGroup, the kubelet may have changed the group and the mode of every file, also in the layers.
	[ "$({ stat -c %a "$__home/maker" && cat "$__home/maker"; } 2>/dev/null | tr '\n' ' ')" = "600 $__maker " ] || discard_layers
	[ ! -d "$__data/tmp" ] || "$2" || discard_layers
	__was_empty=yes
	[ ! -d "$__data/buildkit" ] || __was_empty=''
	if ! { echo "$__maker" >"$__home/maker" && chmod 600 "$__home/maker" && mount_layers; } 2>/dev/null; then
		unmount_layers
		say "not used, as it cannot be mounted." && return 1
	fi
	empty_trash &
	watch_room &
	__watcher=$!
	if [ -n "$__was_empty" ]; then say cold.; else say warm.; fi
}

# take_layers prints why it fails.
take_layers() {
	# On most others, Docker falls back to copying every layer whole. BusyBox has no name for Btrfs.
	case $(stat -f -c %T $__layers) in
	ext2/ext3 | xfs) ;;
	*) echo "Docker needs a storage class with ext4 or XFS" && return 1 ;;
	esac
	[ ! -e "$__home/too-large" ] || { echo "one build needs more room than the cache has" && return 1; }
	[ "$(cat "$__home/holder")" != "$__pod" ] || { echo "another daemon of this stage has it" && return 1; }
	{ mkdir -p "$__home" && touch "$__home" && echo "$__pod" >"$__home/holder"; } || { echo "this build cannot write to the cache" && return 1; }
}

# Docker's volumes stay on the node. They hold no layers, and a test's database could fill the cache.
mount_layers() {
	mkdir -p $__root/volumes "$__data/volumes" && chmod g-s,o= "$__data" &&
		mount --bind $__root/volumes "$__data/volumes" && mount --rbind "$__data" $__root && __is_mounted=yes
}

unmount_layers() {
	[ -z "$__is_mounted" ] || umount -l $__root
	umount -l "$__data/volumes"
	__is_mounted=''
} 2>/dev/null
__is_mounted=''

# discard_layers is quick, and a kill cannot leave half of the data in use.
discard_layers() {
	unmount_layers
	mv "$__data" "$__layers/.trash-${__home##*/}-$__pod-$(date +%s)" || rm -rf "$__home/maker" "$__data"
} 2>/dev/null

empty_trash() { rm -rf $__layers/.trash-*; } 2>/dev/null

# close_layers leaves only layers behind, or nothing. A plugin may have ended without starting its daemon.
close_layers() {
	if [ -d "$__data/tmp" ] && ! tidy_and_stop "$__socket"; then
		stop_daemon
		discard_layers
		empty_trash
	fi
	rm -f "$__home/holder"
}

# watch_room ends once the cache has less than a tenth of its bytes or its files left. That cannot be seen
# after a failure, as a builder removes what it has half written. docker.go reads its line.
watch_room() {
	while __room=$(stat -f -c '%a %S %d %c %b' $__layers); do
		# shellcheck disable=SC2086 # five numbers
		set -- $__room
		if [ $(($1 * $2)) -lt $((__share / 5)) ] || [ "$3" -lt $(($4 / 10)) ]; then
			say "little room is left: $(($1 * $2 / 1024)) of $(($5 * $2 / 1024)) KiB, and $3 of $4 files."
			return 0
		fi
		sleep 0.25 >/dev/null
	done
	return 1
} 2>/dev/null

ran_out_of_room() {
	kill "$__watcher"
	wait "$__watcher"
} 2>/dev/null

give_up_layers() {
	stop_daemon
	discard_layers
	empty_trash
	[ -z "$__was_empty" ] || touch "$__home/too-large"
	rm -f "$__home/holder"
}
