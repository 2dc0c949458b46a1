# Keeps the step's environment from changing how the launcher's own shell works.

# bash takes options from SHELLOPTS. They are turned off here, and the step's shell gets them as __flags.
# The braces hide the trace, if xtrace is one of them.
{
	case $- in *a*) set +a && __flags='-o allexport' ;; *) __flags= ;; esac
	__step_ifs=${IFS-} IFS=:
	# shellcheck disable=SC3028 # only bash has them
	for __option in ${BASH_VERSINFO:+$SHELLOPTS}; do
		case $__option in braceexpand | hashall | interactive-comments | posix) continue ;; esac
		set +o "$__option"
		# With job control, SIGTERM would miss the step's commands.
		[ "$__option" = monitor ] || __flags="$__flags -o $__option"
	done
} 2>/dev/null
# The container's standard error is the step's log. capture_errors finds a better place.
exec 2>/dev/null

# These change how a shell reads, calls functions and finds programs, so only the step gets them.
__step_tmout=${TMOUT-} __step_funcnest=${FUNCNEST-} __step_execignore=${EXECIGNORE-} __step_path=${PATH-}
IFS=' ' TMOUT='' FUNCNEST='' EXECIGNORE='' PATH=/usr/bin:/bin:/busybox:${PATH-}

restore_environment() {
	IFS=$__step_ifs TMOUT=$__step_tmout FUNCNEST=$__step_funcnest EXECIGNORE=$__step_execignore PATH=$__step_path
}
