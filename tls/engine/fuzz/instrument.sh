#!/usr/bin/env bash
# Wraps rustc, and adds libFuzzer's coverage to the packages that Cargo.toml gives debug assertions.
# RUSTFLAGS would reach every dependency, and so build AWS-LC and liboqs again.
if [[ " $* " == *" debug-assertions=on "* ]]; then
    set -- "$@" -C passes=sancov-module \
        -C llvm-args=-sanitizer-coverage-level=4 \
        -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
        -C llvm-args=-sanitizer-coverage-pc-table \
        -C llvm-args=-sanitizer-coverage-trace-compares
fi
exec "$@"
