// SPDX-License-Identifier: GPL-2.0-only

/* The module! macro cannot set the version, which is what /proc/drbd shows of a transport. */

#include <linux/module.h>

MODULE_VERSION(TRANSPORT_VERSION);
