# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=sh disable=SC2154
#
# The part of `build` that looks at the kernel in $kdir, and at the toolchain.

oldest=7.0 newest=7.3

# Usage: is_older SERIES SERIES
is_older() {
	! printf '%s\n' "$2" "$1" | sort -CV
}

# Usage: option NAME
option() {
	sed -n "s/^CONFIG_$1=//p" "$kdir/.config" | tr -d '"'
}

# Sets $release and $series, and $LLVM if that is needed.
check_kernel() {
	header=$kdir/include/generated/utsrelease.h
	[ -e "$header" ] ||
		die "there are no kernel headers in $kdir; install them, or name them with 'make KDIR='."
	release=$(cut -d'"' -f2 "$header")
	series=$(echo "$release" | grep -oE '^[0-9]+\.[0-9]+')

	! is_older "$series" "$oldest" || [ "${ANY_KERNEL:-}" = 1 ] ||
		die "Linux $release is older than $oldest, and not supported; 'make ANY_KERNEL=1' tries anyway."
	[ "$(option RUST)" = y ] ||
		die "Linux $release was built without CONFIG_RUST, so it cannot load a Rust module."
	# Its flags, such as those of CONFIG_CFI, are for the C compiler that built it.
	[ "$(option CC_IS_CLANG)" != y ] || export LLVM="${LLVM:-1}"

	core=$(installed "$release" filename rdma_cm)
	case $core in
	/*) [ "$(installed "$release" intree rdma_cm)" = Y ] ||
		die "$core is of a vendor's RDMA stack, such as MLNX_OFED; only the kernel's own is supported." ;;
	esac
}

# Usage: number_in OPTION
#
# Prints the major and minor version of a tool that has built the kernel.
number_in() {
	option "$1" | grep -oE '[0-9]+\.[0-9]+' | head -n 1
}

# Sets $BINDGEN.
find_bindgen() {
	for candidate in ${BINDGEN:-bindgen-$(number_in BINDGEN_VERSION_TEXT) bindgen}; do
		if has "$candidate"; then
			export BINDGEN="$candidate"
			return
		fi
	done
	die "bindgen is needed and was not found; install it."
}

# Sets $RUSTC. Rust has no stable ABI, so only the very compiler that built the kernel will do.
find_rustc() {
	wanted=$(option RUSTC_VERSION_TEXT)
	number=$(number_in RUSTC_VERSION_TEXT)
	# rustup may be hiding the distribution's, and Ubuntu has several.
	for candidate in ${RUSTC:-rustc /usr/bin/rustc rustc-$number /usr/lib/rust-$number/bin/rustc}; do
		if [ "$("$candidate" --version 2>/dev/null)" = "$wanted" ]; then
			export RUSTC="$candidate"
			return
		fi
	done
	found=$("${RUSTC:-rustc}" --version 2>/dev/null) || found="no rustc"
	die "Linux $release needs the compiler that built it, $wanted, but here is $found;" \
		"install that one, perhaps as rustc-$number, or name it with 'make RUSTC='."
}

# Usage: compile COMMAND...
#
# A kernel that is later than those that we know is tried, since the code may well fit it.
compile() {
	is_older "$newest" "$series" || exec "$@"
	echo "$name: notice: Linux $release is later than $newest, the last that was tested; trying it."
	"$@" >"$out/compile.log" 2>&1 ||
		die "this release does not compile for Linux $release, which is later than $newest;" \
			"look for a newer release, or see $out/compile.log."
}
