// SPDX-License-Identifier: GPL-2.0-only

/* What the module! macro cannot declare on every supported kernel. */

#include <linux/module.h>

/* This is what /proc/drbd shows of a transport. */
MODULE_VERSION(TRANSPORT_VERSION);

/* For modinfo: the release of DRBD whose headers these are. */
#ifdef DRBD_VERSION
MODULE_INFO(built_for_drbd, DRBD_VERSION);
#endif

static bool extension = true;
module_param(extension, bool, 0);
MODULE_PARM_DESC(extension, "Use large messages and wire version 2 with peers that offer them (default: yes)");
