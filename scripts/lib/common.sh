# shellcheck shell=bash
# What the scripts share. Source it.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# The last release. Its interface must keep working, and its pods must be taken over.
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

# Sets RELEASED_SOURCE to a folder with the files of the last release.
need_released_source() {
	local unpacked
	RELEASED_SOURCE=$CACHE/source-$RELEASED
	[ ! -d "$RELEASED_SOURCE" ] || return 0
	git -C "$ROOT" cat-file -e "$RELEASED^{commit}" 2>/dev/null ||
		die "the last release, commit $RELEASED, is not in this checkout's history. Get it with: git fetch --unshallow"
	mkdir -p "$CACHE"
	unpacked=$(mktemp -d "$RELEASED_SOURCE.XXXXXX")
	git -C "$ROOT" archive "$RELEASED" | tar -x -C "$unpacked"
	mv "$unpacked" "$RELEASED_SOURCE"
}

# Exports the two runners that the harness needs: the one under test, and that of the last release.
# Downloads the modules that it serves to builds of the Go project.
prepare_harness() { # folder
	go mod download -C "$ROOT/e2e/testdata/ledger"
	export E2E_BINARY E2E_RELEASED_BINARY=$CACHE/runner-$RELEASED
	if [ -z "${E2E_BINARY:-}" ]; then
		E2E_BINARY=$1/drone-runner-kube
		CGO_ENABLED=0 go build -C "$ROOT" -o "$E2E_BINARY" .
	fi
	if [ ! -x "$E2E_RELEASED_BINARY" ]; then
		say "building the last release, $RELEASED, as $E2E_RELEASED_BINARY"
		need_released_source
		CGO_ENABLED=0 go build -C "$RELEASED_SOURCE" -buildvcs=false -o "$E2E_RELEASED_BINARY" .
	fi
}

add_programs() { # root program...: copies them into root, with their shared libraries
	local root=$1
	shift
	# ldd fails on a static program.
	{ printf '%s\n' "$@" && { ldd "$@" 2>/dev/null | grep -oP '\s\K/\S+' || true; }; } |
		sort -u | xargs cp --dereference --parents --target-directory="$root"
}
