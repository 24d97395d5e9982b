// SPDX-License-Identifier: GPL-2.0-only

/* What rust/rdma needs that is a macro or an inline function. */

#include <linux/swiotlb.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

/* Whether these are the headers of a vendor's RDMA stack, and not the kernel's own. */
const bool SHIM_VENDOR_STACK = __is_defined(VENDOR_STACK);

struct rdma_cm_id *shim_rdma_create_id(struct net *net, rdma_cm_event_handler handler,
				       void *context, enum rdma_ucm_port_space space,
				       enum ib_qp_type type)
{
	return rdma_create_id(net, handler, context, space, type);
}

/* When it accepts, a vendor's rdma_cm takes this field, and ignores rdma_set_min_rnr_timer(). */
void shim_conn_param_set_min_rnr_timer(struct rdma_conn_param *parameters, u8 timer)
{
#ifdef VENDOR_STACK
	parameters->min_rnr_timer = timer;
#endif
}

bool shim_rdma_protocol_iwarp(const struct ib_device *device, u32 port)
{
	return rdma_protocol_iwarp(device, port);
}

bool shim_rdma_protocol_roce(const struct ib_device *device, u32 port)
{
	return rdma_protocol_roce(device, port);
}

/* The largest RoCE packets that fit the id's interface, which may be a VLAN on its device's. */
enum ib_mtu shim_rdma_interface_mtu(const struct rdma_cm_id *id)
{
	const struct rdma_dev_addr *addr = &id->route.addr.dev_addr;
	enum ib_mtu mtu = IB_MTU_4096;
	struct net_device *interface;

	rcu_read_lock();
	interface = dev_get_by_index_rcu(addr->net, addr->bound_dev_if);
	if (interface && rdma_protocol_roce(id->device, id->port_num))
		mtu = iboe_get_mtu(READ_ONCE(interface->mtu));
	rcu_read_unlock();
	return mtu;
}

/* The id's own reference keeps its entry of the GID table from being used for another. */
bool shim_rdma_gid_is_gone(const struct rdma_cm_id *id)
{
	const struct ib_gid_attr *ours = id->route.addr.dev_addr.sgid_attr, *entry;

	if (!ours || !rdma_protocol_roce(ours->device, ours->port_num))
		return false;
	entry = rdma_get_gid_attr(ours->device, ours->port_num, ours->index);
	if (IS_ERR(entry))
		return true;
	rdma_put_gid_attr(entry);
	return false;
}

bool shim_rdma_port_is_down(const struct rdma_cm_id *id)
{
	enum ib_port_state state;

	return !ib_get_cached_port_state(id->device, id->port_num, &state) && state < IB_PORT_ACTIVE;
}

int shim_ibdev_to_node(struct ib_device *device)
{
	return ibdev_to_node(device);
}

/* Drivers spread their vectors with cpumask_local_spread(), so the first are on the device's node. */
unsigned int shim_ib_local_vectors(struct ib_device *device)
{
	int node = ibdev_to_node(device);
	int cpus = node == NUMA_NO_NODE ? 0 : nr_cpus_node(node);

	return min_not_zero(device->num_comp_vectors, cpus);
}

bool shim_ib_dma_need_sync(struct ib_device *device, u64 address)
{
	return !ib_uses_virt_dma(device) && dma_need_sync(device->dma_device, address);
}

int shim_ib_max_send_sge(const struct ib_device *device)
{
	return device->attrs.max_send_sge;
}

int shim_ib_max_recv_sge(const struct ib_device *device)
{
	return device->attrs.max_recv_sge;
}

enum rdma_driver_id shim_ib_driver_id(const struct ib_device *device)
{
	return device->ops.driver_id;
}

int shim_ib_mtu_enum_to_int(enum ib_mtu mtu)
{
	return ib_mtu_enum_to_int(mtu);
}

struct ib_pd *shim_ib_alloc_pd(struct ib_device *device, unsigned int flags)
{
	return ib_alloc_pd(device, flags);
}

void shim_ib_dealloc_pd(struct ib_pd *pd)
{
	ib_dealloc_pd(pd);
}

struct ib_cq *shim_ib_create_cq(struct ib_device *device, ib_comp_handler handler,
				void (*event_handler)(struct ib_event *, void *), void *context,
				const struct ib_cq_init_attr *attr)
{
	return ib_create_cq(device, handler, event_handler, context, attr);
}

void shim_ib_destroy_cq(struct ib_cq *cq)
{
	ib_destroy_cq(cq);
}

int shim_ib_poll_cq(struct ib_cq *cq, int entries, struct ib_wc *wc)
{
	return ib_poll_cq(cq, entries, wc);
}

int shim_ib_req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	return ib_req_notify_cq(cq, flags);
}

int shim_ib_post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	return ib_post_send(qp, wr, bad);
}

int shim_ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	return ib_post_recv(qp, wr, bad);
}

bool shim_ib_uses_virt_dma(struct ib_device *device)
{
	return ib_uses_virt_dma(device);
}

/* This is NULL for a software device. */
struct device *shim_ib_dma_device(struct ib_device *device)
{
	return device->dma_device;
}

/*
 * The size of the pool through which the device's mappings are bounced, or 0. Only bouncing limits
 * the size of a mapping. The DMA API has no call for the size of the pool.
 */
size_t shim_dma_bounce_pool_size(struct device *device)
{
#ifdef CONFIG_SWIOTLB
	if (device && device->dma_io_tlb_mem && dma_max_mapping_size(device) != SIZE_MAX)
		return READ_ONCE(device->dma_io_tlb_mem->nslabs) << IO_TLB_SHIFT;
#endif
	return 0;
}

u64 shim_ib_dma_map_page(struct ib_device *device, struct page *page, unsigned long offset,
			 size_t size, enum dma_data_direction direction)
{
	return ib_dma_map_page(device, page, offset, size, direction);
}

int shim_ib_dma_mapping_error(struct ib_device *device, u64 addr)
{
	return ib_dma_mapping_error(device, addr);
}

void shim_dma_unmap_page_attrs(struct ib_device *device, u64 addr, size_t size,
			       enum dma_data_direction direction, unsigned long attrs)
{
	dma_unmap_page_attrs(device->dma_device, addr, size, direction, attrs);
}

void shim_ib_dma_sync_single_for_cpu(struct ib_device *device, u64 addr, size_t size,
				     enum dma_data_direction direction)
{
	ib_dma_sync_single_for_cpu(device, addr, size, direction);
}

void shim_ib_dma_sync_single_for_device(struct ib_device *device, u64 addr, size_t size,
					enum dma_data_direction direction)
{
	ib_dma_sync_single_for_device(device, addr, size, direction);
}
