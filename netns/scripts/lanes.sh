# shellcheck shell=sh
# Lanes: private emulated links through a router. link.sh builds one, and pqlab thousands.
#
#   client ---- port [ upN ======== downN ] port ---- server
#                      netem        netem
#
# A lane is a veth pair with both ends in the router. What the client sends enters it by upN, and
# what the server sends by downN. netem is not on the hosts, where a full queue would apply
# backpressure to TCP and drop nothing. Each function prints commands for
# `ip -batch` or `tc -batch`.

# No device has this address. It is the key of a permanent neighbour entry, which avoids ARP.
gateway=169.254.0.1
# The routing table for packets that have not yet passed through a lane.
ingress_table=1

# ip: bring_up DEVICE LOCAL_MAC PEER_MAC
bring_up() {
    echo "link set $1 address $2 up"
    echo "neigh add $gateway lladdr $3 dev $1 nud permanent"
}

# ip: start_router
# A packet from a host is dropped unless it matches a lane's route.
start_router() {
    echo "link set lo up"
    echo "route add blackhole default table $ingress_table"
}

# ip: add_port DEVICE LOCAL_MAC HOST_MAC
add_port() {
    bring_up "$@"
    echo "rule add iif $1 lookup $ingress_table"
}

# ip: route_to PREFIX DEVICE [ATTRIBUTE...]
route_to() {
    prefix=$1 device=$2
    shift 2
    echo "route add $prefix via $gateway dev $device onlink $*"
}

# ip: add_lane N MTU
# With gso_max_segs 1, a batch of segments leaves netem as separate frames, as on a wire.
add_lane() {
    link_options="mtu $2 gso_max_segs 1 numtxqueues 1 numrxqueues 1"
    echo "link add up$1 $link_options type veth peer name down$1 $link_options"
    bring_up "up$1" 02:00:00:00:01:01 02:00:00:00:01:02
    bring_up "down$1" 02:00:00:00:01:02 02:00:00:00:01:01
}

# ip: route_lane N CLIENT_ADDRESS SERVER_ADDRESS
route_lane() {
    route_to "$3" "up$1" table $ingress_table
    route_to "$2" "down$1" table $ingress_table
}

# ip: unroute_lane CLIENT_ADDRESS SERVER_ADDRESS
unroute_lane() {
    echo "route del $1 table $ingress_table"
    echo "route del $2 table $ingress_table"
}

# tc: shape_lane N HANDLE UP_NETEM_OPTIONS DOWN_NETEM_OPTIONS
# Installs one netem per direction. If HANDLE differs from the previous one, no packet, state or
# option remains. pqlab installs its own qdiscs through netlink (src/netem/qdiscs.rs).
shape_lane() {
    echo "qdisc replace dev up$1 root handle $2: netem $3"
    echo "qdisc replace dev down$1 root handle $2: netem $4"
}
