# The lines that the launcher prints for the runner, which removes them from the log. line.go has their format.

# report 'KIND NAME=VALUE...' prints one line with one write, so that the step's output cannot split it.
report() { printf '\036drone:%s %s\n' "$__token" "$1"; }

# A runner that finds no opening line knows that the node has rotated the log.
report_opening() {
	report begins
	[ -n "$__error_file" ] || report 'error text=cannot write to /dev/shm, so further errors are lost'
	report_errors
}

report_figures() { [ -z "$__figures" ] || report "used$__figures"; }

# relay_services passes on the last reports of the services whose probes cannot reach their own log.
__relay_dir=/run/drone-scripts/services
relay_services() {
	for __path in "$__relay_dir"/*; do
		# A line that is too long for a report would show in the step's log.
		[ -f "$__path" ] && read -r __rest <"$__path" && [ "${#__rest}" -le 700 ] || continue
		case ${__path##*/} in *[!0-9]* | ??????*) continue ;; esac
		case $__rest in 'used '*) report "relayed step=${__path##*/} ${__rest#used }" ;; esac
	done
} 2>/dev/null

# The closing line lets the next step start before the kubelet has seen this container end.
report_closing() {
	look_at_cache
	__counting=
	! owes_count || __counting=' counting=1'
	report "ended code=$__code$__figures$__counting$__cache_fields"
}

# After a stop signal, only the pod's status can tell the runner whether the step was evicted or signalled itself.
# The status has a failed step's exit code too, so only a step that exited with 0 needs a closing line.
report_stop() {
	report_figures
	[ "$__code" != 0 ] || report 'ended code=0 stopped=1'
}
