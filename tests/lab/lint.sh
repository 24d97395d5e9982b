#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage, inside the lab's root: lint.sh format | lint.sh check KDIR [DRBD]
set -eu
export RUFF_CACHE_DIR="$LAB/ruff" MYPY_CACHE_DIR="$LAB/mypy" CARGO_NET_OFFLINE=true

files() {
	find . \( -name .git -o -type d -name build -o -name target \) -prune -o -type f "$@" -print
}

if [ "$1" = format ]; then
	files -name '*.rs' | xargs rustfmt
	ruff check --quiet --select I --fix
	exec ruff format --quiet
fi

echo "lint: rustfmt"
files -name '*.rs' | xargs rustfmt --check

echo "lint: ruff, mypy and shellcheck"
ruff format --quiet --check
ruff check --quiet
mypy --no-error-summary
files | xargs grep -lE '^#!/.*\b(ba)?sh$|^# shellcheck shell=' | xargs shellcheck --external-sources

echo "lint: no allocation chooses its own flags"
if grep -rnE '\bGFP_[A-Z]+' --include='*.rs' --exclude-dir=runtime drbd_rdma rust samples/*.rs | grep -vE '^[^:]+:[0-9]+:\s*//'; then
	exit 1
fi

echo "lint: clippy, host"
cargo clippy --quiet --locked --all-targets -- -D warnings

clippy() {
	name=$1
	shift
	echo "lint: clippy, kernel ($name)"
	make -s -j"$(nproc)" KDIR="$kdir" OUT="$LAB/modules/lint-$name" CLIPPY=1 KRUSTFLAGS=-Dwarnings "$@"
}
kdir=$2
clippy standin-test RUST=kernel STANDIN=1 TESTING=1
clippy sample external SOURCE=samples RUST=kernel
clippy own-runtime RUST=own CRATES="$LAB/crates" STANDIN=1 TESTING=1
if [ $# -gt 2 ]; then
	clippy drbd RUST=kernel DRBD="$3"
else
	clippy standin RUST=kernel STANDIN=1
fi
