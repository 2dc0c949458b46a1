# shellcheck shell=sh disable=SC2034,SC2154

# Docker's networks have an MTU of 1500 whatever the pod's is, and a download through a smaller one hangs.

# find_mtu sets __mtu to that of the pod's way out, unless it is Docker's own.
find_mtu() {
	__device=eth0 __mtu=''
	while read -r __name __destination __rest; do
		[ "$__destination" != 00000000 ] || { __device=$__name && break; }
	done </proc/net/route
	read -r __mtu <"/sys/class/net/$__device/mtu"
	[ "$__mtu" != 1500 ] || __mtu=''
} 2>/dev/null

# find_network_option sets __network_option to one for the networks that clients make, such as Compose's. It came with Docker 24.
find_network_option() {
	__network_option=''
	if [ -n "$__mtu" ] && "$__dockerd" --help | grep -q default-network-opt; then
		__network_option=--default-network-opt=bridge=com.docker.network.driver.mtu=$__mtu
	fi
}
