#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: initramfs.sh KERNEL_HOME BUSYBOX BOOT_MODULES GUEST_MODULES
#
# Makes a lab kernel's initramfs, and the small module folder that its guests see.
set -eu
home=$1 busybox=$2 boot=$3 guest=$4
release=$(ls "$home/usr/lib/modules")
depmod -b "$home/usr" "$release"

# Lists the files of the named modules and of all they need, in load order.
files() {
	# shellcheck disable=SC2086 # $1 is a list.
	modprobe -d "$home/usr" -S "$release" --show-depends --all $1 2>/dev/null |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }'
}

# Decompression is slow in an emulated guest.
unpack() {
	xz -dcf "$1" >"$2/$(basename "$1" .xz)"
}

modules=$home/guest/lib/modules/$release
rm -rf "$home/guest"
mkdir -p "$modules/kernel"
for file in $(files "$boot $guest"); do
	unpack "$file" "$modules/kernel"
done
cp "$home/usr/lib/modules/$release"/modules.builtin* "$modules/"
: >"$modules/modules.order"
depmod -b "$home/guest" "$release"

tree=$(mktemp -d)
mkdir "$tree/lower" "$tree/upper" "$tree/root"
cp "$busybox" "$tree/"
{
	echo '#!/busybox sh'
	echo 'set -e'
	for file in $(files "$boot"); do
		unpack "$file" "$tree"
		echo "/busybox insmod /$(basename "$file" .xz)"
	done
	cat <<'EOF'
share() { /busybox mount -t 9p -o "ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose" "$@"; }
share root /lower
/busybox mount -t tmpfs tmpfs /upper
/busybox mkdir /upper/data /upper/work
/busybox mount -t overlay -o lowerdir=/lower,upperdir=/upper/data,workdir=/upper/work root /root
/busybox mkdir -p /root/lab /root/src
share lab /root/lab
share src /root/src
exec /busybox switch_root /root /bin/sh /src/tests/lab/init.sh
EOF
} >"$tree/init"
chmod +x "$tree/init"
(cd "$tree" && find . | cpio --quiet -o -H newc -R 0:0) >"$home/initramfs"
