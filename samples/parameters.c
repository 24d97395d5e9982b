// SPDX-License-Identifier: GPL-2.0-only

/* Rust's module! macro cannot declare parameters that are text. */

#include <linux/module.h>

static char listen[64];
module_param_string(listen, listen, sizeof(listen), 0444);
MODULE_PARM_DESC(listen, "Echo the messages of all who connect to this address, such as 0.0.0.0:7471");

static char dial[64];
module_param_string(dial, dial, sizeof(dial), 0444);
MODULE_PARM_DESC(dial, "While loading, send a message to this address, such as 192.0.2.2:7471");
