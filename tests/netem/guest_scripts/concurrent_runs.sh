#!/bin/sh
# concurrent_runs.sh PYTHON: two netem runs at the same time.
set -eu
measure_script=$(dirname "$0")/measure.py

"$1" "$measure_script" netem rtt_400ms &
background_pid=$!
"$1" "$measure_script" netem rtt_700ms
wait $background_pid
