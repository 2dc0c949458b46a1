# Runs the step's script, passes stop signals on to it, and learns its exit code.

# on_stop COMMAND traps every signal that an image may name as its STOPSIGNAL. 37 is systemd's, SIGRTMIN+3.
# shellcheck disable=SC2064,SC2172
on_stop() { trap "$1" TERM INT QUIT HUP USR1 USR2 WINCH 37; }

# The launcher's helpers share the step's process group, and must outlive a "kill 0" of either.
ignore_stop_signals() { trap '' TERM HUP USR1 USR2; }

# open_pipes opens descriptors 3 to 6 and 9. It sets __pipe, which is empty if that has failed. The step then
# runs all the same, but a stop signal does not reach it.
open_pipes() {
	__pipe=/dev/shm/.drone-$__token
	if mkfifo "$__pipe" "$__pipe.5" && true >"$__pipe.6" && true >"$__pipe.9"; then
		# shellcheck disable=SC2094 # both ends of one pipe
		exec 3<>"$__pipe" 4<"$__pipe" 5<>"$__pipe.5" 6<"$__pipe.6" 9<"$__pipe.9"
		rm -f "$__pipe" "$__pipe.5" "$__pipe.6" "$__pipe.9" ${__error_file:+"$__error_file"}
	else
		__pipe=
		[ -z "$__error_file" ] || rm -f "$__error_file"
	fi
}

# A shell cannot pass SIGTERM on while it waits for a command, and a command that is started with & ignores
# SIGINT for good. So the script's parent is this second shell, which is started in the foreground and then
# kills its own parent to set the launcher free. It writes two lines to the pipe: the exit code, and then
# that code again with the values of /proc/PID/io, which count what the step has read and written.
# shellcheck disable=SC2016 # that shell expands them
__supervisor='trap : TERM HUP INT QUIT USR1 USR2; kill -KILL "$PPID"; (exec /bin/sh "$@" "$0" </dev/null 2>&1 3>&-); __=$?; echo "$__" >&3
while read -r __k __v; do __="$__ $__v"; done </proc/$$/io; echo "$__" >&3'

# run_script sets __code, and __stopped if a stop signal has come. Its standard error is discarded, since some
# images send their own logs to /proc/1/fd/2, and those must not collect in the launcher's file.
# shellcheck disable=SC2016,SC2086 # the trap expands later, and the flags are several words
run_script() {
	on_stop '__interrupted=1 __stopped=1; trap "" TERM; kill -TERM 0'
	if [ -z "$__pipe" ]; then
		(restore_environment && exec /bin/sh $__flags "$__script" </dev/null 2>&1 8<&-)
		__code=$?
		return
	fi
	(
		restore_environment
		/bin/sh -c "$__supervisor" "$__script" $__flags 4<&- 5<&- 6<&- 8<&- 9<&-
		# As the last command, the supervisor would replace this subshell, and then kill the launcher.
		:
	)
	exec 3>&-
	# This stands if the supervisor is killed before it has written.
	__code=137
	await_exit_code
	# SIGTERM may have ended the reader before it could ignore the signal.
	[ -z "$__stopped" ] || await_exit_code
} 2>/dev/null

# Process 1 has to reap the step's orphans, which a shell does in wait but not in read. So a child does the reading.
await_exit_code() {
	(
		ignore_stop_signals
		read -r __exit_code __rest <&4
		exit "${__exit_code:-$__code}"
	) &
	__reader=$! __interrupted=1
	while [ -n "$__interrupted" ] && [ -z "$__timed_out" ]; do
		__interrupted=
		wait "$__reader"
		__code=$?
	done
}

# With exit code 78 a step passes, and ends its pipeline early.
has_passed() { [ "$__code" = 0 ] || [ "$__code" = 78 ]; }

# A container's end keeps the node busy, so a step that has passed lets the next one start first.
# Only process 1 can end the step's other processes now, as the container's end would.
lingers() { [ "$__code" = 0 ] && [ $$ = 1 ]; }

let_next_step_start() {
	lingers || return 0
	kill -KILL -1
	sleep 0.5
	! owes_count || count_late
}
