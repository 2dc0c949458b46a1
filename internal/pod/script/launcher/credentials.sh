# Sets Git up for the step. Only the container knows its user's home.

write_netrc() {
	if [ -n "${DRONE_NETRC_FILE-}" ]; then
		write_netrc_at_home || write_netrc_elsewhere ||
			echo '[runner] cannot write ~/.netrc, so git has no credentials here. Set HOME to a writable folder outside the workspace.'
	fi
	unset DRONE_NETRC_MACHINE DRONE_NETRC_USERNAME DRONE_NETRC_PASSWORD DRONE_NETRC_FILE
}

# write_netrc_at_home fails if the home is in the workspace, from where the file would get into images and
# artefacts. CRI-O puts it there for a user that the image does not know.
write_netrc_at_home() (
	__home=${HOME:-/}
	case $__home in /*) ;; *) __home=$PWD/$__home ;; esac
	cd -P "$__workspace" || exit 1
	__real_workspace=$PWD
	cd -P "$__home" && __home=$PWD
	case $__home/ in "$__real_workspace"/*) exit 1 ;; esac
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
