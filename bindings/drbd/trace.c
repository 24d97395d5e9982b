// SPDX-License-Identifier: GPL-2.0-only

#define CREATE_TRACE_POINTS
#include "trace.h"

/* A tracepoint is a macro, so Rust calls these. Their prototypes are in rust/drbd/trace.rs. */
#define FORWARD_EVENT(name)								\
void shim_trace_##name(const void *resource, const void *peer, const void *path,	\
		       const void *detail)						\
{											\
	trace_drbd_rdma_##name(resource, peer, path, detail);				\
}

FORWARD_EVENT(dial)
FORWARD_EVENT(fail)
FORWARD_EVENT(up)
FORWARD_EVENT(down)
FORWARD_EVENT(stall)
