#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage, in a guest: network.sh up | down
#
# The KUnit suites' private network: the rxe devices "near" and "far" on a veth pair, and an
# interface without one. One device will not do for both ends. What rxe sends to itself is received
# where it can be preempted, and it may then look up a queue pair that is being freed.
set -eu

for end in near far; do
	[ ! -e /sys/class/infiniband/$end ] || rdma link delete $end
done
for interface in near no_rdma; do
	[ ! -e /sys/class/net/$interface ] || ip link delete $interface
done
[ "$1" = up ] || exit 0

# The neighbours are fixed, since the RDMA core misses an ARP reply that comes at once, and only
# looks again when its time is up.
ip -batch - <<END
link add near address 02:00:00:00:00:01 type veth peer name far address 02:00:00:00:00:02
link add no_rdma type veth
address add 203.0.113.1/25 dev near
address add 203.0.113.2/25 dev far
address add 203.0.113.129/25 dev no_rdma
link set near up
link set far up
link set no_rdma up arp off
neighbour add 203.0.113.1 lladdr 02:00:00:00:00:01 dev far
neighbour add 203.0.113.2 lladdr 02:00:00:00:00:02 dev near
END
for end in near far; do
	echo 1 >/proc/sys/net/ipv4/conf/$end/accept_local
	rdma link add $end type rxe netdev $end
done
