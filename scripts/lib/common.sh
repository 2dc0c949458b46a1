# shellcheck shell=bash
# What the scripts share. Source it.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# The last release. The tests of an upgrade take its pods over.
RELEASED=213ffd3
# What the scripts install or build once, and keep between runs.
CACHE=${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/drone-runner-kube

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
die() { say "$@" && exit 1; }

# Prints the comment at the head of the script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$ROOT/scripts/${0##*/}" >&2 && exit 2; }

need_go() { hash go 2>/dev/null || die "Go is not on the PATH. See https://go.dev/doc/install"; }

need_packages() { # names of Debian packages...
	local name missing=()
	hash apt-get 2>/dev/null || die "this needs the programs of Debian's packages $*, and can install them only with apt-get."
	for name; do
		[ "$(dpkg-query --show --showformat='${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	[ "$(id -u)" = 0 ] || die "some packages are missing. Install them with: sudo apt-get install ${missing[*]}"
	say "installing ${missing[*]} with apt-get"
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

conda_install() { # folder packages...
	local folder=$1 output
	shift
	hash micromamba 2>/dev/null || die "micromamba is not on the PATH, and is needed to install $*." \
		"See https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
	say "installing $* from conda-forge in $folder"
	# With -q, micromamba hides its errors too.
	output=$(micromamba create -y -p "$folder" -c conda-forge "$@" 2>&1) || die "micromamba cannot install in $folder:"$'\n'"$output"
}

need_go_program() { # name package@version [go install's flags...]: puts it on the PATH
	local folder=$CACHE/$1-${2##*@}
	if [ ! -x "$folder/$1" ]; then
		say "building $2 in $folder"
		GOBIN=$folder CGO_ENABLED=0 go install "${@:3}" "$2"
	fi
	PATH=$folder:$PATH
}

# Builds the runner of a commit, once. Sets COMMIT_BINARY to it, and COMMIT_SOURCE to a folder with the commit's files.
build_commit() { # commit
	local unpacked
	COMMIT_SOURCE=$CACHE/source-$1 COMMIT_BINARY=$CACHE/runner-$1
	if [ ! -d "$COMMIT_SOURCE" ]; then
		git -C "$ROOT" cat-file -e "$1^{commit}" 2>/dev/null ||
			die "commit $1 is not in this checkout's history. Get it with: git fetch --unshallow"
		mkdir -p "$CACHE"
		unpacked=$(mktemp -d "$COMMIT_SOURCE.XXXXXX")
		git -C "$ROOT" archive "$1" | tar -x -C "$unpacked"
		mv "$unpacked" "$COMMIT_SOURCE"
	fi
	if [ ! -x "$COMMIT_BINARY" ]; then
		say "building commit $1 as $COMMIT_BINARY"
		CGO_ENABLED=0 go build -C "$COMMIT_SOURCE" -buildvcs=false -o "$COMMIT_BINARY" .
	fi
}

# Exports the two runners that the harness needs: the one under test, and that of the last release.
# Downloads the modules that it serves to builds of the Go project.
prepare_harness() { # folder
	go mod download -C "$ROOT/e2e/testdata/ledger"
	build_commit "$RELEASED"
	export E2E_BINARY E2E_RELEASED_BINARY=$COMMIT_BINARY
	if [ -z "${E2E_BINARY:-}" ]; then
		E2E_BINARY=$1/drone-runner-kube
		CGO_ENABLED=0 go build -C "$ROOT" -o "$E2E_BINARY" .
	fi
}

add_programs() { # root program...: copies them into root, with their shared libraries
	local root=$1
	shift
	# ldd fails on a static program.
	{ printf '%s\n' "$@" && { ldd "$@" 2>/dev/null | grep -oP '\s\K/\S+' || true; }; } |
		sort -u | xargs cp --dereference --parents --target-directory="$root"
}
