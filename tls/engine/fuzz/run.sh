#!/usr/bin/env bash
# run.sh SECONDS: fuzzes each target for SECONDS. Corpora and failing inputs are kept in
# target/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../../.."
fuzz=tls/engine/fuzz

cp Cargo.lock $fuzz
CARGO_BUILD_RUSTC_WRAPPER=$PWD/$fuzz/instrument.sh \
    cargo build --manifest-path $fuzz/Cargo.toml --release --target-dir target
for name in parsers client server; do
    echo "Fuzzing $name for $1 s"
    mkdir -p target/fuzz/$name
    target/release/$name target/fuzz/$name -artifact_prefix=target/fuzz/$name- \
        -max_total_time="$1" -max_len=8192 -rss_limit_mb=512 \
        -verbosity=0 -print_funcs=0 -print_final_stats=1 2>&1 | grep -v '# Uses: \|dictionary'
done
