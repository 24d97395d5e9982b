/* SPDX-License-Identifier: GPL-2.0-only */

/* The headers of the very DRBD 9 that the module is built for. */

#include <linux/bio.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <linux/drbd_config.h>

/*
 * Each place that the settings struct has had, the newest first. The kernel has DRBD 8.4 headers
 * of these names, so they are looked for under a folder that only DRBD's own tree has.
 */
#if __has_include(<drbd-headers/linux/drbd_nl_types.h>)
#include <linux/drbd_nl_types.h>
#elif __has_include(<drbd-headers/linux/drbd_nl_gen.h>)
#include <linux/drbd_nl_gen.h>
#elif __has_include(<drbd-headers/linux/drbd_genl_api.h>)
#include <linux/drbd_genl_api.h>
#else
#error "this DRBD keeps its settings in a header that is not known here"
#endif

#include <drbd_transport.h>

/* It has been both struct net_conf and struct drbd_net_conf. */
typedef typeof(*((struct drbd_transport *)0)->net_conf) drbd_settings;
