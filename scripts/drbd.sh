# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=sh disable=SC2154
#
# The part of `build` that finds the DRBD for Linux $release: in the tree $drbd, or installed.

# The transport APIs that rust/drbd/api.rs knows.
apis='22|23|24'

# Sets $drbd_module. A tree that has not been built lends its headers to the installed module.
find_drbd_module() {
	drbd_module=$([ -z "$drbd" ] || find "$(realpath -m "$drbd")" -name drbd.ko 2>/dev/null |
		while read -r file; do
			[ "$(release_of "$file")" != "$release" ] || echo "$file"
		done | head -n 1)
	drbd_module=${drbd_module:-$(installed "$release" filename drbd)}
	[ -e "$drbd_module" ] ||
		die "DRBD 9 (9.3.2 or later) is needed and was not found for Linux $release${drbd:+ in $drbd};" \
			"install it with its sources, or name a built tree with 'make DRBD=/path/to/drbd'."
}

# Sets $drbd_source, which is the folder that holds drbd-headers.
find_drbd() {
	find_drbd_module
	version=$(modinfo -F version "$drbd_module")
	case $version in
	8.*) die "$drbd_module is DRBD $version, which has no transport interface;" \
		"install DRBD 9.3.2 or later for Linux $release." ;;
	esac

	if [ -n "$drbd" ]; then
		set -- "$(realpath -m "$drbd")"
	else
		set -- "/usr/src/drbd-$version"*
	fi
	config=$(find "$@" -path '*/linux/drbd_config.h' ! -path '*/drbd/build-*' \
		-exec grep -lF "REL_VERSION \"$version\"" {} + 2>/dev/null | head -n 1)
	drbd_source=${config%/linux/drbd_config.h}
	header=$drbd_source/drbd-headers/drbd_transport.h
	[ -e "$header" ] ||
		die "the sources of DRBD $version are not in ${drbd:-/usr/src}; install its DKMS package," \
			"or name them with 'make DRBD=/path/to/drbd'."

	found=$(sed -n 's/^#define DRBD_TRANSPORT_API_VERSION[[:space:]]*//p' "$header")
	echo "$found" | grep -qxE "$apis" ||
		die "DRBD $version has transport API $found, and this module needs API" \
			"${apis%%|*} to ${apis##*|}, as in DRBD 9.3.2 and later."
}

# Usage: write_symvers FILE
#
# DKMS does not keep DRBD's Module.symvers, so this reads the exports from the module itself.
write_symvers() {
	modprobe --show-exports "$drbd_module" |
		awk '$2 ~ /drbd/ { printf "%s\t%s\tdrbd\tEXPORT_SYMBOL_GPL\t\n", $1, $2 }' >"$1.new"
	cmp -s "$1.new" "$1" || cp "$1.new" "$1"
	rm "$1.new"
}
