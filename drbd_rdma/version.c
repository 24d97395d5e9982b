// SPDX-License-Identifier: GPL-2.0-only

/* The module! macro cannot set the version, which is what /proc/drbd shows of a transport. */

#include <linux/module.h>

MODULE_VERSION(TRANSPORT_VERSION);

/* For modinfo: the release of DRBD whose headers these are. */
#ifdef DRBD_VERSION
MODULE_INFO(built_for_drbd, DRBD_VERSION);
#endif
