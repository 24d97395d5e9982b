// SPDX-License-Identifier: GPL-2.0-only

/* What the module! macro cannot declare on every supported kernel, or show in sysfs. */

#include <linux/module.h>

/* This is what /proc/drbd shows of a transport. */
MODULE_VERSION(TRANSPORT_VERSION);

/* For modinfo: "kernel" or "own", and "kernel" or "vendor". */
MODULE_INFO(rust_runtime, RUST_RUNTIME);
MODULE_INFO(built_for_rdma, RDMA_STACK);

/* For modinfo: the release of DRBD whose headers these are. */
#ifdef DRBD_VERSION
MODULE_INFO(built_for_drbd, DRBD_VERSION);
#endif

static int tos = -1;
module_param(tos, int, 0444);
MODULE_PARM_DESC(tos, "IP type of service, 0 to 255 (default: -1, the port's own)");

static bool check_page_size = true;
module_param(check_page_size, bool, 0444);
MODULE_PARM_DESC(check_page_size, "Refuse a C peer whose first grant shows larger pages than ours (default: yes)");

static unsigned int memory_limit;
module_param(memory_limit, uint, 0444);
MODULE_PARM_DESC(memory_limit, "MiB for all connections together (default: 0, a third of the memory)");
