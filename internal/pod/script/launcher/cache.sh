# Puts the caches of tools in their usual places, and keeps what they hold from changing a result.
# Only the container knows its user, its home and what its image has there. cache.go makes the three lists.

# link_caches sets __cached, the directories that outlast the stage, and __go_cache.
link_caches() {
	__links=${__cache_links-} __cached=${__cache_mounts-} __volumes=${__cache_volumes-}
	unset __cache_links __cache_mounts __cache_volumes
	[ -n "$__links$__cached" ] || return 0
	__go_path=${GOPATH:-${HOME-}/go} __go_cache=${GOCACHE:-${XDG_CACHE_HOME:-${HOME-}/.cache}/go-build}
	name_owner
	while [ -n "$__links" ]; do
		__link=${__links%%:*} __links=${__links#*:}
		__tool=${__link%% *} __link=${__link#* }
		__name=${__link%% *} __dir=${__link#* }
		# shellcheck disable=SC2016,SC2088 # these are the names that are replaced
		case $__dir in
		'~/'*) __dir=${HOME-}/${__dir#*/} ;;
		'$GOPATH/'*) __dir=${__go_path%%:*}/${__dir#*/} ;;
		esac
		! has_tool "$__tool" || link_cache "$__dir" "/run/drone-scripts/cache/$__owner-$__name"
	done
	prune_maven
} 2>/dev/null

# name_owner sets __owner. A tool fails on another user's files, and what it has compiled suits only one system's libraries.
name_owner() {
	while read -r __owner; do
		case $__owner in Uid:*) break ;; esac
	done </proc/self/status
	__owner=${__owner#Uid:?}
	__owner=${__owner%%[!0-9]*}
	[ -r /etc/os-release ] || return 0
	while IFS='="' read -r __key __value __quoted __rest; do
		__value=$__value$__quoted
		case $__key:$__value in
		*:*[!a-z0-9.-]*) ;;
		VERSION_ID:*.*.*) __owner=$__owner-${__value%.*} ;;
		ID:* | VERSION_ID:*) __owner=$__owner-$__value ;;
		esac
	done </etc/os-release
}

has_tool() {
	case $1 in
	any) ;;
	python) command -v python3 || command -v python ;;
	*) command -v "$1" ;;
	esac >/dev/null
}

# link_cache DIR TARGET leaves alone a directory that has files, lies in a volume, or that the user could not make.
# With a link instead of a variable, any setting that names another place still wins.
link_cache() {
	case $1 in */../* | */./* | [!/]*) return 0 ;; esac
	! is_within "$1" "$__volumes$__cached" || return 0
	[ -L "$1" ] || is_empty "$1" || return 0
	case $1 in
	"${HOME-}"/*) mkdir -p "${1%/*}/" "$2" ;;
	# The step may turn into another user, who could have made these.
	*) (umask 0 && mkdir -p "${1%/*}/" "$2") ;;
	esac || return 0
	[ -w "$2" ] || return 0
	[ ! -d "$1" ] || rmdir "$1"
	[ -e "$1" ] || ln -sn "$2" "$1"
	# Another step may have made the link, in a volume that they share.
	# shellcheck disable=SC3013 # dash and BusyBox have it
	[ ! "$1" -ef "$2" ] || __cached=$__cached$1:
}

# is_within DIR LIST tells whether an absolute path is or lies in one of a list, whose entries each end with a colon.
is_within() {
	__above=$1
	while :; do
		case $__above in /?*) ;; *) return 1 ;; esac
		case :$2 in *":$__above:"*) return 0 ;; esac
		__above=${__above%/*}
	done
}

# Maven would take from its repository what earlier builds have installed, their snapshots, and their notes on versions
# and failed downloads. Only what is older than the step's script goes, and so nothing of this stage's other steps.
prune_maven() {
	__dir=${HOME-}/.m2/repository
	is_within "$__dir" "$__cached" && [ -d "$__dir" ] || return 0
	find "$__dir/" -type f ! -newer "$__script" \( -name _remote.repositories -o -name '*.lastUpdated' -o -name 'maven-metadata*' -o -name resolver-status.properties \) |
		while read -r __path; do
			case $__path in
			*-SNAPSHOT/_remote.repositories) echo "${__path%/*}" ;;
			*/_remote.repositories) ! was_installed "$__path" || echo "${__path%/*}" ;;
			*) echo "$__path" ;;
			esac
		done | tr '\n' '\0' | xargs -0 rm -rf
}

# was_installed FILE tells from Maven's list of an artifact's sources whether it came from no repository.
was_installed() {
	while read -r __value; do
		case $__value in *'>=') return 0 ;; esac
	done <"$1"
	return 1
}

# Go would pass a test as "(cached)", whatever has become of its database. It ignores results from before the time in this
# file, which is in the year 2255. Unlike GOFLAGS, that holds whatever the step sets. It takes no fork.
expire_go_tests() {
	[ -n "$__cached" ] || return 0
	! is_within "$__go_cache" "$__cached" || expire_tests_in "$__go_cache"
	# A step's commands may name another place, which an earlier build has then filled.
	__rest=$__cached
	while [ -n "$__rest" ]; do
		__dir=${__rest%%:*} __rest=${__rest#*:}
		for __path in "$__dir" "$__dir"/* "$__dir"/.cache/go-build; do
			[ -d "$__path/ff" ] || continue
			read -r __value <"$__path/README" || continue
			case $__value in *'Go build system'*) expire_tests_in "$__path" ;; esac
		done
	done
} 2>/dev/null

expire_tests_in() {
	read_value "$1/testexpire.txt"
	[ "$__value" = 9000000000000000000 ] || echo 9000000000000000000 >"$1/testexpire.txt"
}

# look_at_cache sets __cache_fields, for the closing line. cache.go reads them.
look_at_cache() {
	__cache_fields=
	[ -d /run/drone-scripts/cache ] || return 0
	__cache_fields=$(stat -f -c ' fs_block_size=%S fs_blocks=%b fs_free_blocks=%a fs_files=%c fs_free_files=%d' /run/drone-scripts/cache)
	# The figures of a measured step have what it has written.
	[ "$__measured" = false ] && [ -n "$__pipe" ] && ! has_passed || return 0
	read -r __skip __skip __skip __skip __skip __skip __written __skip <&4
	__cache_fields="$__cache_fields${__written:+ fs_written=$__written}"
}
