# Keeps a step that has failed open, so that a person can enter it. open.go describes the files in this folder.

__shell_dir=/run/drone-scripts/shell
# The seconds after which a step closes, if nobody has entered it and otherwise. A shell outlives a lost connection, so both need a bound.
__unattended=1800 __attended=7200

# Only a step that may stay open has the folder.
stay_open_if_failed() {
	[ -d "$__shell_dir" ] || return 0
	# Under cgroup v2 a kill for memory ends the launcher too, so for the same result on any node, the step closes.
	read_value "$__oom_file" oom_kill
	has_passed || [ -n "$__stopped" ] || [ "${__value:-0}" != 0 ] || stay_open
	forget_variables
}

# They hold the step's secrets, and the volume outlasts the container.
forget_variables() { true >"$__shell_dir/variables"; }

# shellcheck disable=SC2016 # the trap expands later
stay_open() {
	read_time_left
	[ "$__left" -gt 0 ] || return 0
	on_stop 'forget_variables; exit "$__code"'
	choose_nap
	echo "$__code" >"$__shell_dir/open"
	report_errors
	report "open code=$__code seconds=$((__left < __unattended ? __left : __unattended))$__figures"
	# Process 1 has to reap orphans and to hear a stop signal, and does both only in wait.
	await_leaving &
	wait $!
	true >"$__shell_dir/open"
}

# read_time_left sets __left to the seconds until the step has to close, whoever is in it.
read_time_left() {
	{ read -r __rest && read -r __rest && read -r __comment __closes_at; } <"$__script"
	__time=$(date +%s 2>/dev/null)
	case $__time in
	'' | *[!0-9]*) __left=$__unattended ;;
	*) __left=$((__closes_at - __time)) ;;
	esac
	[ "$__left" -le "$__attended" ] || __left=$__attended
}

await_leaving() {
	start_clock
	until [ -e "$__shell_dir/left" ] || [ "$__now" -ge $((__left * 100)) ]; do
		[ "$__now" -lt $((__unattended * 100)) ] || [ -e "$__shell_dir/entered" ] || return 0
		tick 0.5
	done
}
