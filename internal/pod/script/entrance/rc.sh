# shellcheck shell=sh

# The interactive shell reads this. It replaces the container's variables by those that the step had when it failed.

__terminal=${TERM-} __history=$HISTFILE
if [ -s /run/drone-scripts/shell/variables ]; then
	# A line within a value may look like a name. That is harmless, as all that the step had is set again.
	for __name in $(export -p | while IFS=' =' read -r __command __word __rest; do
		# bash writes "declare -x NAME=".
		[ "$__command" = export ] || __word=${__rest%%=*}
		case $__word in '' | [0-9]* | *[!A-Za-z0-9_]*) ;; *) echo "$__word" ;; esac
	done); do
		unset "$__name"
	done
	# Most builds of BusyBox write a variable such as node.name as the bare word "node", which must not run.
	# shellcheck disable=SC2139 # only the name is expanded
	while read -r __name; do
		case $__name in
		'export '*[!A-Za-z0-9_]* | 'export export' | 'export declare') ;;
		'export '?*) alias "${__name#export }"=: ;;
		esac
	done </run/drone-scripts/shell/variables
	# bash refuses those of its own variables that cannot be set, and goes on.
	# shellcheck disable=SC1091 # the step writes it
	. /run/drone-scripts/shell/variables
	unalias -a
fi 2>/dev/null
cd "${__directory:-.}" || :
[ -z "$__terminal" ] || export TERM="$__terminal"
# shellcheck disable=SC2016 # the shell expands it for each prompt
HISTFILE=$__history PS1='$PWD \$ '
unset TMOUT __terminal __history __name __directory
