# Tells the time and waits, with no fork where the shell allows that.

# start_clock sets __began to the node's uptime, and __now to 0.
start_clock() {
	read_value /proc/uptime
	__began=$__value __now=0
}

# read_clock sets __now to the hundredths of a second since start_clock. The 1 before each
# fraction keeps one such as 08 from being read as octal.
read_clock() {
	read_value /proc/uptime
	case $__value in *.??) __now=$(((${__value%.*} - ${__began%.*}) * 100 + 1${__value#*.} - 1${__began#*.})) ;; esac
}

# choose_nap defines "nap SECONDS". A step may look for a process called sleep, or kill it. So nap reads from
# a silent pipe where the shell can time a read, and otherwise runs sleep under another name, if that still works.
# shellcheck disable=SC3045,SC2329 # read -t is tried before it is used, and other files call nap
choose_nap() {
	if [ -z "$(read -r -t 0.001 __nothing 2>&1 <&5)" ]; then
		nap() { read -r -t "$1" __nothing <&5; }
	elif __sleep=$(command -v sleep) && /proc/self/fd/7 0 7<"$__sleep" >/dev/null; then
		nap() { /proc/self/fd/7 "$1" 7<"$__sleep" >/dev/null; }
	else
		nap() { sleep "$1" >/dev/null; }
	fi
} 2>/dev/null

# tick SECONDS is the pause in a background loop, and updates __now. A nap can fail at once, as where sleep
# takes no fraction. If a plain sleep fails too, the loop's process ends rather than spin.
tick() {
	__before=$__now
	nap "$1"
	read_clock
	[ $((__now - __before)) -ge 10 ] || sleep 1 >/dev/null || exit
}
