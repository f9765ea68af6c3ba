#!/bin/bash
# Builds the workspace for aarch64 and runs the crypto tests under qemu-user, on Debian or Ubuntu.
# Run it in liboqs's build environment: python tools/build_env.py tools/test-aarch64.sh
set -euo pipefail
cd "$(dirname "$0")/.."

target_triple=aarch64-unknown-linux-gnu
sysroot=/usr/aarch64-linux-gnu
export CARGO_TARGET_DIR=$PWD/target/aarch64

if ! command -v aarch64-linux-gnu-g++ >/dev/null || ! command -v qemu-aarch64 >/dev/null; then
    sudo_prefix=()
    [ "$(id -u)" = 0 ] || sudo_prefix=(sudo)
    "${sudo_prefix[@]}" apt-get update -qq
    "${sudo_prefix[@]}" apt-get install -y -qq --no-install-recommends g++-aarch64-linux-gnu qemu-user
fi

rustup target add "$target_triple"

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L $sysroot"
gcc_include_directory=$(aarch64-linux-gnu-gcc -print-file-name=include)
export BINDGEN_EXTRA_CLANG_ARGS="-isystem $gcc_include_directory -isystem $sysroot/include"

cargo test --release --target "$target_triple" -p pqlab-crypto
cargo build --release --target "$target_triple" --workspace
