# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=sh disable=SC2154
#
# The part of `build` that looks at the kernel in $kdir, and at the toolchain.

supported=7.3

# Usage: option NAME
option() {
	sed -n "s/^CONFIG_$1=//p" "$kdir/.config" | tr -d '"'
}

# Sets $release and $series.
check_kernel() {
	header=$kdir/include/generated/utsrelease.h
	[ -e "$header" ] ||
		die "there are no kernel headers in $kdir; install them, or name them with 'make KDIR='."
	release=$(cut -d'"' -f2 "$header")
	series=$(echo "$release" | grep -oE '^[0-9]+\.[0-9]+')

	[ "$series" = "$supported" ] || [ "${ANY_KERNEL:-}" = 1 ] ||
		die "Linux $release is not supported, only Linux $supported is; 'make ANY_KERNEL=1' tries anyway."
	[ "$(option RUST)" = y ] ||
		die "Linux $release was built without CONFIG_RUST, so it cannot load a Rust module."

	core=$(installed "$release" filename rdma_cm)
	case $core in
	/*) [ "$(installed "$release" intree rdma_cm)" = Y ] ||
		die "$core is of a vendor's RDMA stack, such as MLNX_OFED; only the kernel's own is supported." ;;
	esac
}

# Sets $RUSTC. Rust has no stable ABI, so only the very compiler that built the kernel will do.
find_rustc() {
	wanted=$(option RUSTC_VERSION_TEXT)
	number=$(echo "$wanted" | grep -oE '[0-9]+\.[0-9]+' | head -n 1)
	has "${BINDGEN:-bindgen}" || die "bindgen is needed and was not found; install it."
	# rustup may be hiding the distribution's.
	for candidate in ${RUSTC:-rustc /usr/bin/rustc rustc-$number}; do
		if [ "$("$candidate" --version 2>/dev/null)" = "$wanted" ]; then
			export RUSTC="$candidate"
			return
		fi
	done
	found=$("${RUSTC:-rustc}" --version 2>/dev/null) || found="no rustc"
	die "Linux $release needs the compiler that built it, $wanted, but here is $found;" \
		"install that one, or name it with 'make RUSTC='."
}

# Usage: package_version FILE
package_version() {
	owner=$(dpkg-query --search "$(realpath "$1")" 2>/dev/null) &&
		dpkg-query --show --showformat='${Version}' "${owner%%: *}"
}

# Usage: provide_metadata FOLDER
#
# Unless $kdir has the kernel crate's metadata, makes FOLDER a tree that has, and $kdir that tree.
provide_metadata() {
	[ ! -e "$kdir/rust/libkernel.rmeta" ] || return 0
	key=$(cat "$kdir/.config" "$kdir/Module.symvers" | sha256sum)
	if [ "$(cat "$1/key" 2>/dev/null)" != "$key" ]; then
		regenerate_metadata "$1"
		echo "$key" >"$1/key"
	fi
	kdir=$1
}

regenerate_metadata() {
	version=$(package_version "$kdir/.config") ||
		die "$kdir has no Rust metadata (rust/libkernel.rmeta); install the package of your" \
			"distribution that has it, or name the kernel's own build tree with 'make KDIR='."
	tarball=/usr/src/linux-source-$series.tar.xz
	[ "$(package_version "$tarball")" = "$version" ] ||
		die "the headers of Linux $release lack the Rust metadata, and regenerating it needs" \
			"their source: run 'apt install linux-source-$series=$version'."
	echo "$name: regenerating the Rust metadata of Linux $release in $1 (about 2 minutes)"
	rm -rf "$1"
	mkdir -p "$1/source"
	tar -xf "$tarball" -C "$1/source" --strip-components=1 --no-same-owner
	"$scripts/add-rust-metadata" "$kdir" "$1/source" "$1" >"$1/log" 2>&1 || {
		tail "$1/log" >&2
		die "regenerating the Rust metadata has failed, most likely for lack of a package; see $1/log."
	}
	rm -rf "$1/source"
}
