# The launcher's own errors. They collect in a file and are reported from there, since the runner
# could not tell the container's standard error from the step's output. It masks them, and logs them for the operator.

# capture_errors sets __error_file, which is empty if there is none. open_pipes unlinks it, which saves a fork.
capture_errors() {
	__error_file=/dev/shm/.drone-$__token.errors __errors_left=10
	if true >"$__error_file"; then
		# shellcheck disable=SC2094 # one end writes, and the other reads
		exec 2>>"$__error_file" 8<"$__error_file"
	else
		__error_file=
		exec 8</dev/null
	fi
	# The error that ends the launcher matters most.
	trap report_errors EXIT
}

# report_errors reports those that have come since its last call, in this process or in another.
report_errors() {
	while [ "$__errors_left" != 0 ] && read -r __error <&8; do
		# Shells announce the end of each background job that the launcher kills.
		case $__error in *Killed* | *Terminated*) continue ;; esac
		__error=${__error#"$0: "}
		# A cut could leave half of a secret, which the runner would not recognise.
		[ "${#__error}" -le 200 ] || __error='an error was too long to report'
		report "error text=$__error"
		__errors_left=$((__errors_left - 1))
	done
	# The file counts as the step's memory, so an error in a loop must not keep it growing.
	[ "$__errors_left" != 0 ] || exec 2>/dev/null
}
