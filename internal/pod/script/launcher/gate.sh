# Waits for the step's turn. The start signal, which signal.go writes, comes on standard
# input, which is fast, or in the file of the pod's annotation, which always works.

read_start_signal() { read -r __go __open __next __build __stage __finished __failed __end; }

# names_this_step LIST looks for the step's number in a list such as ",2,5,".
names_this_step() { case $1 in *",$__number,"*) ;; *) return 1 ;; esac; }

# A start signal that was cut short lacks its last field.
is_my_turn() { [ "$__go$__end" = go. ] && names_this_step "$__open"; }

read_turn_from_file() {
	read_start_signal </run/drone/gate
	is_my_turn
}

# watch_gate_file polls the file, often only when this step is next, and then interrupts the launcher's
# read of standard input. It repeats SIGURG until it is killed, since one that comes just before that
# read does not end it. Before bash 4.3 no signal does, so it also writes a line there.
watch_gate_file() {
	until read_turn_from_file; do
		# Not every sleep takes a fraction.
		{ names_this_step "$__next" && sleep 0.1 2>/dev/null; } || sleep 1
	done
	while kill -URG $$; do
		echo >"/proc/$$/fd/0"
		sleep 0.1 || sleep 1
	done 2>/dev/null
}

wait_at_gate() {
	trap '__interrupted=1' URG
	watch_gate_file 3>&- &
	__watcher=$!
	until read_turn_from_file; do
		# A read that fails with no signal means that standard input is closed, which leaves only the file.
		read_start_signal 2>/dev/null || [ -n "$__interrupted" ] || wait "$__watcher"
		! is_my_turn || break
	done
	kill -KILL "$__watcher"
	export_status
}

# The container's environment has the status at the pod's start. The start signal has the present one.
export_status() {
	DRONE_FAILED_STEPS=
	# The dot keeps the line ends that $(...) would remove.
	[ "$__failed" = - ] || DRONE_FAILED_STEPS=$(printf '%b.' "$__failed")
	export DRONE_FAILED_STEPS="${DRONE_FAILED_STEPS%.}" DRONE_BUILD_STATUS="$__build" DRONE_STAGE_STATUS="$__stage" \
		DRONE_BUILD_FINISHED="$__finished" DRONE_STAGE_FINISHED="$__finished"
}
