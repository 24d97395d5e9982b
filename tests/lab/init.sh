#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# Process 1 of a guest. It mounts the usual file systems and serves a shell to the host.
set -e
export PATH=/run/bin:/usr/local/sbin:/usr/sbin:/usr/bin
mkdir -p /dev /mnt /usr/lib/modules
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t debugfs debug /sys/kernel/debug
mount -t tmpfs tmp /tmp
mount -t tmpfs run /run
mkdir -p /dev/shm /run/bin /run/lock
ln -s /proc/self/fd /dev/fd

# The kernel passes the options that it does not know as variables.
[ -e "/usr/lib/modules/$(uname -r)" ] ||
	cp -rs "/lab/kernels/${LAB_KERNEL:?}/guest/lib/modules/"* /usr/lib/modules/

until set -- /dev/vport*; [ -e "$1" ]; do
	sleep 0.05
done
exec sh <>"$1" >&0 2>&0
