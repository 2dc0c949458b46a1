#!/bin/sh
{
	# bash takes options from SHELLOPTS. They are meant for the step's shell, which gets them as flags.
	case $- in *a*) set +a && __flags='-o allexport' ;; *) __flags= ;; esac
	__separators=${IFS-} IFS=:
	# shellcheck disable=SC3028 # only bash has them
	for __option in ${BASH_VERSINFO:+$SHELLOPTS}; do
		case $__option in braceexpand | hashall | interactive-comments | posix) continue ;; esac
		set +o "$__option"
		# With job control, SIGTERM would miss the step's commands.
		[ "$__option" = monitor ] || __flags="$__flags -o $__option"
	done
} 2>/dev/null
exec 2>/dev/null

# The first process of a step's container: launch.sh NUMBER
#
# It must work in any POSIX shell, as any user, on a read-only root, and in whatever environment
# the step and its image set. Its variables begin with __ because the step inherits whichever of
# them the pipeline has also set. The number is its only argument, so that pgrep -f and pkill -f
# find nothing of the pipeline in it. The rest is in the first line of the step's script.

# These change how a shell reads, calls functions and finds programs, so only the step gets them.
__timeout=${TMOUT-} __nesting=${FUNCNEST-} __ignored=${EXECIGNORE-} __step_path=${PATH-}
IFS=' ' TMOUT='' FUNCNEST='' EXECIGNORE='' PATH=/usr/bin:/bin:/busybox:${PATH-}
restore_variables() { IFS=$__separators TMOUT=$__timeout FUNCNEST=$__nesting EXECIGNORE=$__ignored PATH=$__step_path; }

__number=$1 __file=/run/drone-scripts/steps/$1.sh
read -r __comment __token __gated __measured __workspace __allowed __retries <"$__file"
__workspace=$(printf '%b' "$__workspace")

# The runtime stops a container with its image's STOPSIGNAL. 37 is systemd's, SIGRTMIN+3.
# shellcheck disable=SC2064,SC2172
on_stop() { trap "$1" TERM INT QUIT HUP USR1 USR2 WINCH 37; }

read_start_signal() { read -r __go __open __next __build __stage __finished __failed __end; }

names_me() { case $1 in *",$__number,"*) ;; *) return 1 ;; esac; }

# A start signal that was cut short lacks its last field.
my_turn() { [ "$__go$__end" = go. ] && names_me "$__open"; }

turn_in_file() {
	read_start_signal </run/drone/gate
	my_turn
}

# Polls the annotation's file, often only when this step is next, and then interrupts the read
# of standard input. It repeats SIGURG until it is killed, since one that comes just before that
# read does not end it. Before bash 4.3 no signal does, so it also writes a line there.
watch_file() {
	until turn_in_file; do
		{ names_me "$__next" && sleep 0.1; } || sleep 1
	done
	while kill -URG $$; do
		echo >"/proc/$$/fd/0"
		sleep 0.1 || sleep 1
	done
}

pass_gate() {
	trap '__signal=1' URG
	watch_file 3>&- &
	__watcher=$!
	until turn_in_file; do
		read_start_signal || [ -n "$__signal" ] || wait "$__watcher"
		! my_turn || break
	done
	kill -KILL "$__watcher"
	DRONE_FAILED_STEPS=
	[ "$__failed" = - ] || DRONE_FAILED_STEPS=$(printf '%b.' "$__failed")
	export DRONE_FAILED_STEPS="${DRONE_FAILED_STEPS%.}" DRONE_BUILD_STATUS="$__build" DRONE_STAGE_STATUS="$__stage" \
		DRONE_BUILD_FINISHED="$__finished" DRONE_STAGE_FINISHED="$__finished"
}

# Fails if the home is in the workspace, from where the file would get into images and
# artefacts. CRI-O puts it there for a user that the image does not know.
write_netrc_at_home() (
	__home=${HOME:-/}
	case $__home in /*) ;; *) __home=$PWD/$__home ;; esac
	cd -P "$__workspace" || exit 1
	__shared=$PWD
	cd -P "$__home" && __home=$PWD
	case $__home/ in "$__shared"/*) exit 1 ;; esac
	umask 077 && printf '%s\n' "$DRONE_NETRC_FILE" >"$__home/.netrc"
)

# Go, Python and recent curl read the file that NETRC names. git gets a credential helper that does.
write_netrc_elsewhere() {
	__netrc=/dev/shm/.netrc-$__number
	(umask 077 && printf '%s\n' "$DRONE_NETRC_FILE" >"$__netrc") || return
	__helper="f() { read -r _ host _ login _ password <$__netrc; while IFS== read -r key value; do case \$1:\$key:\$value in"
	__helper="$__helper \"get:host:\$host\" | \"get:host:\$host:\"*) printf \"username=%s\\npassword=%s\\n\" \"\$login\" \"\$password\" ;; esac; done; }; f"
	# shellcheck disable=SC2089,SC2090 # the quotes are for git
	export NETRC="${NETRC:-$__netrc}" GIT_CONFIG_PARAMETERS="'credential.helper=!$__helper'${GIT_CONFIG_PARAMETERS:+ $GIT_CONFIG_PARAMETERS}"
	printf '\033[38;5;245m[runner] HOME is in the workspace or cannot be written, so the clone credentials are in %s instead of ~/.netrc.\033[0m\n' "$__netrc"
}

# Git before 2.32 does not know GIT_CONFIG_SYSTEM. This home is the empty one of a restricted step.
mark_workspace_safe() {
	[ "${GIT_CONFIG_SYSTEM-}:${HOME-}" = /run/drone/gitconfig:/home/drone ] && [ "$HOME" != "$__workspace" ] || return 0
	[ -e "$HOME/.gitconfig" ] || printf '[safe]\ndirectory = *\n' >"$HOME/.gitconfig"
}

write_netrc() {
	if [ -n "${DRONE_NETRC_FILE-}" ]; then
		write_netrc_at_home || write_netrc_elsewhere ||
			echo '[runner] cannot write ~/.netrc, so git has no credentials here. Set HOME to a writable folder outside the workspace.'
	fi
	unset DRONE_NETRC_MACHINE DRONE_NETRC_USERNAME DRONE_NETRC_PASSWORD DRONE_NETRC_FILE
}

# Descriptors 3 and 4 are the pipe for the step's exit code. Measuring has a silent pipe at 5, and a file at 6.
open_pipe() {
	__pipe=/dev/shm/.drone-$__token
	if mkfifo "$__pipe" "$__pipe.5" && true >"$__pipe.6"; then
		# shellcheck disable=SC2094 # both ends of one pipe
		exec 3<>"$__pipe" 4<"$__pipe" 5<>"$__pipe.5" 6<"$__pipe.6"
		rm -f "$__pipe" "$__pipe.5" "$__pipe.6"
	else
		__pipe=
	fi
}

# A shell cannot pass SIGTERM on while it waits for a command, and a command started with &
# ignores SIGINT for good. So the script runs under an orphan, which reports through the pipe:
# the exit code, and then that code again with the kernel's account of what the step read and wrote.
# shellcheck disable=SC2016,SC2086 # the flags are several words
run_script() {
	on_stop '__signal=1 __stopped=1; trap "" TERM; kill -TERM 0'
	if [ -z "$__pipe" ]; then
		(restore_variables && exec /bin/sh $__flags "$__file" </dev/null 2>&1)
		__code=$?
		return
	fi
	(
		restore_variables
		/bin/sh -c 'trap : TERM HUP INT QUIT USR1 USR2; kill -KILL "$PPID"; (exec /bin/sh "$@" "$0" </dev/null 2>&1 3>&-); __=$?; echo "$__" >&3
			while read -r __k __v; do __="$__ $__v"; done </proc/$$/io; echo "$__" >&3' "$__file" $__flags 4<&- 5<&- 6<&-
		:
	)
	exec 3>&-
	__code=137
	await_report
	# SIGTERM may have ended the reader before it could ignore the signal.
	[ -z "$__stopped" ] || await_report
}

# Process 1 has to reap the step's orphans, which a shell does in wait but not in read.
await_report() {
	(
		trap '' TERM HUP USR1 USR2
		read -r __report __rest <&4
		exit "${__report:-$__code}"
	) &
	__reader=$! __signal=1
	while [ -n "$__signal" ] && [ -z "$__late" ]; do
		__signal=
		wait "$__reader"
		__code=$?
	done
}

# script.go puts the files' text in place of these lines.
# shellcheck source=internal/pod/script/measure.sh
. ./measure.sh
# shellcheck source=internal/pod/script/tries.sh
. ./tries.sh

# A container's end keeps the node busy, so a step that passed lets the next one start first.
# Only process 1 can end the step's other processes now, as the container's end would.
linger() {
	if [ "$__code" = 0 ] && [ $$ = 1 ]; then
		kill -KILL -1
		sleep 0.5
	fi
}

close_log() { printf '\036%s:%s exit=%s\n' drone "$__token" "$1"; }

__signal='' __stopped='' __late='' __notes=''
on_stop 'exit 143'
open_pipe
find_groups
[ "$__measured$__allowed" = false ] || prepare_measuring
[ "$__gated" = false ] || pass_gate
# A reader that misses this line knows that the node has rotated the log.
printf '\036%s:%s begins\n' drone "$__token"
write_netrc
mark_workspace_safe
if [ -n "$__allowed" ]; then
	run_tries
else
	[ "$__measured" = false ] || start_measuring
	run_script
	[ "$__measured" = false ] || stop_measuring
	fail_if_killed
fi
# After SIGTERM only the pod's status can tell whether the step passed, and an
# evicted pod whose containers all exit with 0 shows no reason.
if [ -z "$__stopped" ]; then
	[ ! -d /run/drone-scripts/cache ] || __notes="$__notes cache_fs=$(stat -f -c %S,%b,%a,%c,%d /run/drone-scripts/cache)"
	close_log "$__code$__notes"
	linger
else
	[ -z "$__notes" ] || report "$__notes"
	[ "$__code" != 0 ] || { close_log stopped; __code=143; }
fi
exit "$__code"
