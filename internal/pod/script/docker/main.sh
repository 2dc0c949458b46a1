#!/bin/sh
# shellcheck source-path=SCRIPTDIR

# This shim stands ahead of two programs of Docker's images on the PATH. It gives their daemon the pod's MTU, and its
# layers from earlier builds. As dockerd, it starts the daemon of a service or a script. As docker-entrypoint.sh, it
# starts a plugin, which calls its daemon by an absolute path. Rules for a change:
#
#   - Whatever goes wrong here, the real program still runs, as it would without the shim.
#   - It may be root on the node, in an environment that the pipeline has set. So it evaluates none of that.
#   - Variables begin with __, because the real program inherits the value of any that the pipeline has also set.
#   - A comment has a line of its own.

# BusyBox before 1.32 takes this from the environment.
unset IFS

. ./mtu.sh
. ./layers.sh
. ./tidy.sh

# find_real NAME prints the path of the image's own program.
find_real() (
	IFS=:
	for __dir in $PATH; do
		[ "$__dir/$1" -ef "$0" ] || [ ! -x "$__dir/$1" ] || { echo "$__dir/$1" && return; }
	done
	return 1
)

# supervise COMMAND... sets __child, and __code once it has ended. It returns early, with __stopped set, on a signal.
supervise() {
	__stopped=''
	trap '__stopped=yes' TERM INT
	"$@" &
	__child=$!
	wait "$__child"
	__code=$?
}

run_plugin() {
	# The daemon refuses an option that its file has too, and the plugin's env_file gives way to any variable.
	case "$__config $(grep -s -- PLUGIN_MTU "${PLUGIN_ENV_FILE:-/dev/null}")" in
	*mtu* | *PLUGIN_MTU*) ;;
	*) [ -z "$__mtu" ] || export PLUGIN_MTU="${PLUGIN_MTU:-$__mtu}" ;;
	esac
	open_layers "${PLUGIN_STORAGE_DRIVER-}$__config" recover_layers || exec "$@"
	# Up to version 20.10, the plugin would remove its layers itself.
	export PLUGIN_PURGE="${PLUGIN_PURGE:-false}"
	supervise "$@"
	[ -z "$__stopped" ] || kill "$__child"
	if ran_out_of_room && [ "$__code" != 0 ] && [ -z "$__stopped" ]; then
		give_up_layers
		say "the build has filled the layer cache, so it runs again without it."
		trap - TERM INT
		exec "$@"
	fi
	close_layers
	exit "$__code"
}

run_daemon() {
	__settings="$* $__config"
	# The daemon refuses an option that it is given twice, and another file might have any.
	case "$__settings" in
	*--config-file* | *--version* | *--help* | *--validate*) exec "$@" ;;
	*mtu* | *default-network-opt*) ;;
	*) [ -z "$__mtu" ] || set -- "$@" "--mtu=$__mtu" ${__network_option:+"$__network_option"} ;;
	esac
	# A recovery takes seconds, and a client may give the daemon no longer than it usually needs.
	open_layers "$__settings" discard_layers || exec "$@"
	supervise "$@"
	[ -z "$__stopped" ] || __code=0
	if ran_out_of_room; then
		say "the layers are not kept, as they have left too little room."
		give_up_layers
	else
		close_layers
	fi
	exit "$__code"
}

__real=$(find_real "${0##*/}") || { echo "${0##*/}: not found" >&2 && exit 127; }
__dockerd=$(find_real dockerd) || exec "$__real" "$@"
# The second is a rootless daemon's.
__config=$(cat /etc/docker/daemon.json "${XDG_CONFIG_HOME:-$HOME/.config}/docker/daemon.json" 2>/dev/null)
find_mtu
case ${0##*/}:${1-} in
dockerd:*)
	find_network_option
	run_daemon "$__real" "$@"
	;;
*:*/drone-*) run_plugin "$__real" "$@" ;;
esac
exec "$__real" "$@"
