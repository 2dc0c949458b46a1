#!/bin/sh
# shellcheck source-path=SCRIPTDIR

# Enters a step that has stayed open: _shell.sh [check | close]
#
# It runs through pods/exec, in the container's own environment, and follows the rules of ../launcher/main.sh.
# open.go describes its arguments, its exit codes and the files that it shares with the launcher.

. ../launcher/environment.sh
exec 2>&1

__dir=/run/drone-scripts/shell

open_shell() {
	true >"$__dir/entered"
	printf 'Step "%s" has failed with exit code %s. This shell has its variables and its directory.\n' "${DRONE_STEP_NAME-}" "$__code"
	echo 'Leaving it, with exit or Ctrl-D, finishes the step.'
	# The history has what a person types, and HOME may be shared with other steps.
	export ENV=/run/drone-scripts/steps/_shellrc.sh HISTFILE="$__dir/history"
	# Where the shell gets no job control, the keys for a command in it reach this script too.
	trap : INT QUIT
	if __bash=$(command -v bash); then
		if [ -z "${BASH_VERSION-}" ]; then
			echo "This is bash. The step's commands ran in /bin/sh, which is another shell."
			# With errexit in it, a typing error would finish the step. Where /bin/sh is bash, environment.sh has seen to that.
			unset SHELLOPTS
		fi
		"$__bash" --rcfile "$ENV" -i
	else
		/bin/sh -i
	fi
}

if ! read -r __code 2>/dev/null <"$__dir/open"; then
	echo 'This step is not open. It opens only once it has failed.'
	exit 3
fi
case ${1-} in
check) ;;
close) true >"$__dir/left" ;;
*)
	open_shell
	true >"$__dir/left"
	;;
esac
