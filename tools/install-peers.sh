#!/usr/bin/env bash
# Installs OpenSSL, curl and nginx from conda-forge into .cache/peers, and checks for Go.
set -euo pipefail
cd "$(dirname "$0")/.."
peers_directory=$PWD/.cache/peers

exit_with_error() {
    echo "install-peers: $1" >&2
    exit 1
}

# is_version_at_least VERSION MINIMUM
is_version_at_least() {
    printf '%s\n' "$2" "$1" | sort --version-sort --check=quiet
}

command -v go >/dev/null || exit_with_error "Go 1.27 or later is required, and is not on PATH: see https://go.dev/doc/install"
go_version=$(go env GOVERSION)
is_version_at_least "$go_version" go1.27 || exit_with_error "Go 1.27 or later is required for ML-DSA, but the installed version is $go_version"

if [[ -x $peers_directory/bin/openssl && -x $peers_directory/bin/curl && -x $peers_directory/sbin/nginx ]]; then
    exit 0
fi
command -v micromamba >/dev/null ||
    exit_with_error "micromamba is required to install OpenSSL, curl and nginx, and is not on PATH: see https://mamba.readthedocs.io"
echo "Installing OpenSSL, curl and nginx into .cache/peers"
micromamba create --yes --quiet --prefix "$peers_directory" --override-channels --channel conda-forge \
    'openssl>=3.5' curl nginx
