/* SPDX-License-Identifier: GPL-2.0-only */

/* The headers of the very DRBD 9 that the module is built for. */

#include <linux/bio.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <linux/drbd_config.h>
#include <linux/drbd_genl_api.h>
#include <drbd_transport.h>
