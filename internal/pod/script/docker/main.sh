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
	[ -z "$__mtu" ] || export PLUGIN_MTU="${PLUGIN_MTU:-$__mtu}"
	open_layers "${PLUGIN_STORAGE_DRIVER-}" || exec "$@"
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
	close_layers unix:///var/run/docker.sock
	exit "$__code"
}

run_daemon() {
	__settings="$* $(cat /etc/docker/daemon.json 2>/dev/null)"
	# The daemon refuses an option that it is given twice, and another file might have any.
	case "$__settings" in
	*--config-file* | *--version* | *--help* | *--validate*) exec "$@" ;;
	*mtu* | *default-network-opt*) ;;
	*) [ -z "$__mtu" ] || set -- "$@" "--mtu=$__mtu" ${__network_option:+"$__network_option"} ;;
	esac
	case $__settings in *data-root* | *--graph* | *pidfile* | *userns-remap*) exec "$@" ;; esac
	open_layers "$__settings" || exec "$@"
	__socket=$(printf '%s\n' "$__settings" unix:///var/run/docker.sock | grep -o 'unix://[^ "]*' | head -n 1)
	supervise "$@"
	[ -z "$__stopped" ] || __code=0
	if ran_out_of_room; then
		say "the daemon has filled the layer cache. If a step failed for lack of space, restart the build."
		give_up_layers
	else
		close_layers "$__socket"
	fi
	exit "$__code"
}

__real=$(find_real "${0##*/}") || { echo "${0##*/}: not found" >&2 && exit 127; }
__dockerd=$(find_real dockerd) || exec "$__real" "$@"
find_mtu
case ${0##*/}:${1-} in
dockerd:*)
	find_network_option
	run_daemon "$__real" "$@"
	;;
*:*/drone-*) run_plugin "$__real" "$@" ;;
esac
exec "$__real" "$@"
