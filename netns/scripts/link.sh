#!/bin/sh
# Runs a command, or a shell, with one emulated link. It needs no root and leaves nothing behind.
#
#   link.sh 'delay 17.5ms rate 10mbit loss 1%' ip netns exec client ping 10.0.0.1
#
# The first argument is netem's options, for each direction. The namespace `client` has the address
# 100.64.0.1, `server` has 10.0.0.1, and netem is in `router`. Optional variables:
#
#   UPLINK      other options for the direction from client to server
#   ROUTE       both hosts' route attributes ('initcwnd 10 congctl cubic')
#   SEGMENTS    the maximum number of segments that netem drops as one: 1, or 65535 for batches
set -eu
PATH=$PATH:/usr/sbin:/sbin

if [ $# -eq 0 ]; then
    echo "usage: $0 NETEM_OPTIONS [COMMAND [ARGUMENT...]]" >&2
    exit 2
fi
# Re-execute as PID 1 of new namespaces, so that everything in them ends with this script.
if [ -z "${PQLAB_LINK-}" ]; then
    PQLAB_LINK=1 exec unshare --map-root-user --net --pid --mount-proc --kill-child "$0" "$@"
fi
unset PQLAB_LINK
# shellcheck source-path=SCRIPTDIR source=lanes.sh
. "$(dirname "$0")/lanes.sh"
client=100.64.0.1 server=10.0.0.1
host_mac=02:00:00:00:00:01 port_mac=02:00:00:00:00:02

# add_host NAME ADDRESS
add_host() {
    ip netns add "$1"
    ip -n router link add "$1" type veth peer name eth0 gso_max_segs "${SEGMENTS:-1}" netns "$1"
    { add_port "$1" $port_mac $host_mac && route_to "$2" "$1"; } | ip -n router -batch -
    {
        echo "link set lo up"
        echo "address add $2 dev eth0"
        bring_up eth0 $host_mac $port_mac
        route_to default eth0 "${ROUTE:-initcwnd 10 congctl cubic}"
    } | ip -n "$1" -batch -
}

mount -t tmpfs names /run # where `ip netns` keeps its names
ip netns add router
ip netns exec router sh -ec 'cd /proc/sys/net
    echo 1 >ipv4/ip_forward
    echo 0 | tee ipv4/conf/all/rp_filter >ipv4/conf/default/rp_filter
    [ ! -d ipv6 ] || echo 1 >ipv6/conf/default/disable_ipv6'
start_router | ip -n router -batch -
add_host client $client
add_host server $server
{ add_lane 0 1500 && route_lane 0 $client $server; } | ip -n router -batch -
shape_lane 0 1 "${UPLINK:-$1}" "$1" | tc -n router -batch -

shift
[ $# -gt 0 ] || set -- "${SHELL:-sh}"
"$@"
