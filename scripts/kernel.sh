# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=sh disable=SC2154,SC2034
#
# The part of `build` that looks at the kernel in $kdir, and runs its kbuild.

# Usage: option NAME
option() {
	sed -n "s/^CONFIG_$1=//p" "$kdir/.config" | tr -d '"'
}

# Usage: top_of HEADERS
#
# Prints the folder with the kernel's top Makefile. Debian has that in a second package, beside this.
top_of() {
	named=$(sed -n '1,5s|^include \(/.*\)/Makefile$|\1|p' "$1/Makefile")
	beside=$(dirname "$(realpath "$1")")/${named##*/}
	if [ -n "$named" ] && [ -d "$beside" ]; then
		echo "$beside"
	else
		realpath "${named:-$1}"
	fi
}

# Sets $release and $series, and $LLVM if that is needed.
check_kernel() {
	header=$kdir/include/generated/utsrelease.h
	[ -e "$header" ] ||
		die "there are no kernel headers in $kdir; install them, or name them with 'make KDIR='."
	release=$(cut -d'"' -f2 "$header")
	series=$(echo "$release" | grep -oE '^[0-9]+\.[0-9]+')

	# Its flags, such as those of CONFIG_CFI, are for the C compiler that built it.
	[ "$(option CC_IS_CLANG)" != y ] || export LLVM="${LLVM:-1}"
}

# Makes kbuild compile everything in $out again.
forget_products() {
	find "$out" -path "$out/kernel" -prune -o \( -name '.*.cmd' -o -name '*.ko' \) -type f -exec rm {} +
}

# Usage: link_sources FOLDER PART...
#
# Gives $out links to those parts of the folder.
link_sources() {
	from=$1
	shift
	[ "$out" != "$from" ] || return 0
	for part; do
		# Products that were made from another folder's Kbuild must not be reused.
		[ "$part" != Kbuild ] || [ "$(readlink "$out/Kbuild")" = "$from/Kbuild" ] || forget_products
		[ -e "$from/$part" ] || continue
		case $out/ in "$from/$part"/*) continue ;; esac
		mkdir -p "$(dirname "$out/$part")"
		cp -rsfT "$from/$part" "$out/$part"
	done
}

# Usage: kbuild VARIABLE...
#
# kbuild succeeds even if objtool or modpost has warned. But such a module could lack a mitigation, or
# crash the kernel, so it is removed. Its objects are checked again by the next build.
kbuild() {
	if [ -n "$external" ]; then
		# kbuild takes all sources of a module from one folder.
		link_sources "$top" bindings rust
		for file in "$external"/*; do
			link_sources "$external" "${file##*/}"
		done
		set -- "M=$out" "$@"
	elif grep -q KBUILD_EXTMOD_OUTPUT "$(top_of "$kdir")/Makefile"; then
		set -- "M=$top" "MO=$out" "$@"
	else
		# Before Linux 6.13, kbuild puts its products beside the sources.
		link_sources "$top" Kbuild VERSION bindings drbd_rdma rust tests/host tests/kunit
		set -- "M=$out" "$@"
	fi
	log=$out/compile.log
	rm -f "$log.failed"
	{ make -C "$kdir" "$@" modules 2>&1 || : >"$log.failed"; } | tee "$log"
	if grep -qE 'warning: objtool|^WARNING: modpost' "$log"; then
		forget_products
		echo "$name: objtool or modpost has warned, so the module was not kept."
		return 1
	fi
	[ ! -e "$log.failed" ]
}
