#!/bin/sh
# gigabit.sh PYTHON: 20 MiB over a netem link of 1 Gbit and 200 ms, in `pqlab shell`. A sweep would
# exceed its lag limit at this rate on the guest's CPU.
set -eu
pqlab="$1 -m pqlab"

$pqlab certs --signature ed25519 --out certs >/dev/null
$pqlab shell --link netem --bandwidth 1Gbit --rtt 200ms --initcwnd 20 --queue 10000 \
    --server "$pqlab serve --chain certs/chain.pem --key certs/key.pem --host 0.0.0.0 --port 443" \
    -- sh -ec "
    $pqlab fetch https://localhost/bytes/20971520 --address \$PQLAB_SERVER --ca certs/ca.pem --json >fetch.json
    nsenter --net=\$PQLAB_SERVER_NETNS cat /proc/net/snmp >snmp.txt"
