// SPDX-License-Identifier: GPL-2.0-only
/*
 * Profiles: models of what adapters' drivers demand, between rust/rdma and soft-RoCE.
 *
 * The test build is linked with --wrap for each function that is marked WRAP here, so the code
 * above is the one that ships. On a device without a profile, every call passes straight through.
 */

#include <linux/delay.h>
#include <linux/dma-mapping.h>
#include <linux/io.h>
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#define WRAP(type, name, ...)			\
	type __real_##name(__VA_ARGS__);	\
	type __wrap_##name(__VA_ARGS__)

/* One fewer than the count that soft-RoCE takes to mean for ever. */
#define FINITE_RETRIES 6

/* How long a failing device goes on acknowledging messages that it will never report. */
#define DEAF_MS 200

struct profile {
	const char *name;
	int send_sge;
	int recv_sge;
	bool inlines;
	/* Once a queue pair has failed, its good receives are reported as flushed. */
	bool discards;
	/* A failure shows only as an event, and raises no completion interrupt. */
	bool fatal_events;
};

static const struct profile profiles[] = {
	{ "sge30", 30, 30, .inlines = true },
	{ "sge13", 13, 13, .fatal_events = true },
	{ "sge6", 6, 6, .discards = true, .fatal_events = true },
	{ "sge4", 4, 4 },
	{ "strict", 4, 1, .discards = true, .fatal_events = true },
};

static char *names[2];
static unsigned int name_count;
module_param_array_named(adapter, names, charp, &name_count, 0);
MODULE_PARM_DESC(adapter, "A profile for all devices, or one each for those that end in 0 and 1");

static const struct profile *chosen[ARRAY_SIZE(names)];

/* What the DMA API takes for the adapter. The guests boot with swiotlb=force. */
static struct platform_device *bus_master;

static const struct profile *profile_of(const struct ib_device *device)
{
	/* A real adapter must never be given kernel addresses. */
	if (device->dma_device)
		return NULL;
	if (name_count < 2)
		return chosen[0];
	return chosen[device->name[strlen(device->name) - 1] == '1'];
}

int adapter_init(void)
{
	const struct platform_device_info info = {
		.name = "drbd_rdma_profile",
		.id = PLATFORM_DEVID_NONE,
		.dma_mask = DMA_BIT_MASK(64),
	};

	for (unsigned int i = 0; i < name_count; i++) {
		for (unsigned int j = 0; j < ARRAY_SIZE(profiles); j++)
			if (!strcmp(names[i], profiles[j].name))
				chosen[i] = &profiles[j];
		if (!chosen[i])
			return -EINVAL;
	}
	bus_master = platform_device_register_full(&info);
	return PTR_ERR_OR_ZERO(bus_master);
}

void adapter_exit(void)
{
	platform_device_unregister(bus_master);
}

/* Limits */

WRAP(int, shim_ib_max_send_sge, const struct ib_device *device)
{
	const struct profile *profile = profile_of(device);

	return min(__real_shim_ib_max_send_sge(device), profile ? profile->send_sge : INT_MAX);
}

WRAP(int, shim_ib_max_recv_sge, const struct ib_device *device)
{
	const struct profile *profile = profile_of(device);

	return min(__real_shim_ib_max_recv_sge(device), profile ? profile->recv_sge : INT_MAX);
}

/* A profile's DMA is always bounced. */
WRAP(bool, shim_ib_dma_need_sync, struct ib_device *device, u64 address)
{
	return profile_of(device) || __real_shim_ib_dma_need_sync(device, address);
}

WRAP(enum rdma_driver_id, shim_ib_driver_id, const struct ib_device *device)
{
	const struct profile *profile = profile_of(device);

	return profile && !profile->inlines ? RDMA_DRIVER_UNKNOWN : __real_shim_ib_driver_id(device);
}

WRAP(int, shim_ib_post_send, struct ib_qp *qp, const struct ib_send_wr *first,
     const struct ib_send_wr **bad)
{
	const struct profile *profile = profile_of(qp->device);

	for (const struct ib_send_wr *wr = first; profile && wr; wr = wr->next)
		if (WARN_ON(wr->num_sge > profile->send_sge) ||
		    WARN_ON(wr->send_flags & IB_SEND_INLINE && !profile->inlines))
			return -EINVAL;
	return __real_shim_ib_post_send(qp, first, bad);
}

/* The requester's count holds for both ends. */
WRAP(int, rdma_connect, struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	if (profile_of(id->device))
		param->retry_count = min(param->retry_count, FINITE_RETRIES);
	return __real_rdma_connect(id, param);
}

/* DMA. Soft-RoCE takes kernel addresses, so it is given that of the bounce buffer. */

static dma_addr_t to_bus(u64 addr)
{
	return virt_to_phys((void *)addr);
}

WRAP(bool, shim_ib_uses_virt_dma, struct ib_device *device)
{
	return !profile_of(device) && __real_shim_ib_uses_virt_dma(device);
}

WRAP(struct device *, shim_ib_dma_device, struct ib_device *device)
{
	return profile_of(device) ? &bus_master->dev : __real_shim_ib_dma_device(device);
}

WRAP(u64, shim_ib_dma_map_page, struct ib_device *device, struct page *page, unsigned long offset,
     size_t size, enum dma_data_direction direction)
{
	dma_addr_t addr;

	if (!profile_of(device))
		return __real_shim_ib_dma_map_page(device, page, offset, size, direction);

	addr = dma_map_page(&bus_master->dev, page, offset, size, direction);
	if (dma_mapping_error(&bus_master->dev, addr))
		return DMA_MAPPING_ERROR;
	WARN_ONCE(addr == page_to_phys(page) + offset, "a mapping was not bounced");
	return (u64)phys_to_virt(addr);
}

WRAP(int, shim_ib_dma_mapping_error, struct ib_device *device, u64 addr)
{
	return addr == DMA_MAPPING_ERROR ? -ENOMEM : __real_shim_ib_dma_mapping_error(device, addr);
}

WRAP(void, shim_dma_unmap_page_attrs, struct ib_device *device, u64 addr, size_t size,
     enum dma_data_direction direction, unsigned long attrs)
{
	if (profile_of(device))
		dma_unmap_page_attrs(&bus_master->dev, to_bus(addr), size, direction, attrs);
	else
		__real_shim_dma_unmap_page_attrs(device, addr, size, direction, attrs);
}

WRAP(void, shim_ib_dma_sync_single_for_cpu, struct ib_device *device, u64 addr, size_t size,
     enum dma_data_direction direction)
{
	if (profile_of(device))
		dma_sync_single_for_cpu(&bus_master->dev, to_bus(addr), size, direction);
	else
		__real_shim_ib_dma_sync_single_for_cpu(device, addr, size, direction);
}

WRAP(void, shim_ib_dma_sync_single_for_device, struct ib_device *device, u64 addr, size_t size,
     enum dma_data_direction direction)
{
	if (profile_of(device))
		dma_sync_single_for_device(&bus_master->dev, to_bus(addr), size, direction);
	else
		__real_shim_ib_dma_sync_single_for_device(device, addr, size, direction);
}

/* Completions and events */

/* A completion queue and its one queue pair. It is the queue's context. */
struct queues {
	const struct profile *profile;
	struct ib_cq *cq;
	struct ib_qp *qp;
	ib_comp_handler on_completion;
	void *context;
	struct irq_work completion;
	struct irq_work fatal_event;
	bool failed;
	bool deaf;
	/* In all_queues, while there is a queue pair. */
	struct list_head link;
};

static LIST_HEAD(all_queues);
static DEFINE_MUTEX(all_queues_lock);

static void deliver_completion(struct irq_work *work)
{
	struct queues *queues = container_of(work, struct queues, completion);

	queues->on_completion(queues->cq, queues->context);
}

static void deliver_fatal_event(struct irq_work *work)
{
	struct queues *queues = container_of(work, struct queues, fatal_event);
	struct ib_qp *qp = queues->qp;
	struct ib_event event = { qp->device, { .qp = qp }, IB_EVENT_QP_FATAL };

	qp->event_handler(&event, qp->qp_context);
	/* Until now a poll for another lane's sake must have found nothing. */
	WRITE_ONCE(queues->failed, true);
}

static void raise_completion(struct ib_cq *cq, void *context)
{
	struct queues *queues = context;

	if (!READ_ONCE(queues->deaf))
		irq_work_queue(&queues->completion);
}

/* Soft-RoCE's only event for a completion queue is an overflow, which must never happen. */
static void overflowed(struct ib_event *event, void *context)
{
	WARN_ONCE(1, "a completion queue has overflowed");
}

WRAP(struct ib_cq *, shim_ib_create_cq, struct ib_device *device, ib_comp_handler on_completion,
     void (*on_event)(struct ib_event *, void *), void *context, const struct ib_cq_init_attr *attr)
{
	struct queues *queues;
	struct ib_cq *cq;

	if (!profile_of(device))
		return __real_shim_ib_create_cq(device, on_completion, on_event, context, attr);

	queues = kzalloc(sizeof(*queues), GFP_KERNEL);
	if (!queues)
		return ERR_PTR(-ENOMEM);
	queues->profile = profile_of(device);
	queues->on_completion = on_completion;
	queues->context = context;
	queues->completion = IRQ_WORK_INIT(deliver_completion);
	queues->fatal_event = IRQ_WORK_INIT(deliver_fatal_event);

	cq = __real_shim_ib_create_cq(device, raise_completion, overflowed, queues, attr);
	if (IS_ERR(cq))
		kfree(queues);
	else
		queues->cq = cq;
	return cq;
}

static struct queues *queues_of(struct ib_cq *cq)
{
	return cq->comp_handler == raise_completion ? cq->cq_context : NULL;
}

WRAP(void, shim_ib_destroy_cq, struct ib_cq *cq)
{
	struct queues *queues = queues_of(cq);

	/* The queue pair is gone, so nothing raises another. */
	if (queues)
		irq_work_sync(&queues->completion);
	__real_shim_ib_destroy_cq(cq);
	kfree(queues);
}

WRAP(int, rdma_create_qp, struct rdma_cm_id *id, struct ib_pd *pd, struct ib_qp_init_attr *attr)
{
	struct queues *queues = queues_of(attr->recv_cq);
	int error;

	if (queues && (attr->cap.max_send_sge > queues->profile->send_sge ||
		       attr->cap.max_recv_sge > queues->profile->recv_sge))
		return -EINVAL;

	error = __real_rdma_create_qp(id, pd, attr);
	if (queues && !error) {
		guard(mutex)(&all_queues_lock);
		queues->qp = id->qp;
		list_add(&queues->link, &all_queues);
	}
	return error;
}

WRAP(void, rdma_destroy_qp, struct rdma_cm_id *id)
{
	struct queues *queues = queues_of(id->qp->recv_cq);

	if (queues) {
		scoped_guard(mutex, &all_queues_lock)
			list_del(&queues->link);
		irq_work_sync(&queues->fatal_event);
	}
	__real_rdma_destroy_qp(id);
}

static unsigned int slow_stop_ms;
module_param(slow_stop_ms, uint, 0600);
MODULE_PARM_DESC(slow_stop_ms, "Injects a delay into the stop of every queue pair");

WRAP(int, rdma_disconnect, struct rdma_cm_id *id)
{
	struct queues *queues = id->qp ? queues_of(id->qp->recv_cq) : NULL;

	if (READ_ONCE(slow_stop_ms))
		msleep(READ_ONCE(slow_stop_ms));
	if (queues)
		WRITE_ONCE(queues->failed, true);
	return __real_rdma_disconnect(id);
}

WRAP(int, shim_ib_poll_cq, struct ib_cq *cq, int room, struct ib_wc *wc)
{
	struct queues *queues = queues_of(cq);
	bool failed = queues && READ_ONCE(queues->failed);
	int count;

	if (queues && !failed && READ_ONCE(queues->deaf))
		return 0;

	count = __real_shim_ib_poll_cq(cq, room, wc);
	for (int i = 0; failed && queues->profile->discards && i < count; i++)
		if (wc[i].status == IB_WC_SUCCESS && wc[i].opcode & IB_WC_RECV)
			wc[i].status = IB_WC_WR_FLUSH_ERR;
	return count;
}

static void fail(struct queues *queues)
{
	struct ib_qp_attr broken = { .qp_state = IB_QPS_ERR };

	WRITE_ONCE(queues->failed, !queues->profile->fatal_events);
	WRITE_ONCE(queues->deaf, queues->profile->fatal_events);
	ib_modify_qp(queues->qp, &broken, IB_QP_STATE);
	irq_work_queue(queues->profile->fatal_events ? &queues->fatal_event : &queues->completion);
}

/* Injects a failure of every queue pair on the device of this name, or on all of them. */
static int inject_failure(const char *name, const struct kernel_param *kp)
{
	struct queues *queues;

	scoped_guard(mutex, &all_queues_lock)
		list_for_each_entry(queues, &all_queues, link)
			if (sysfs_streq(name, "all") || sysfs_streq(name, queues->cq->device->name))
				WRITE_ONCE(queues->deaf, true);
	msleep(DEAF_MS);

	guard(mutex)(&all_queues_lock);
	list_for_each_entry(queues, &all_queues, link)
		if (queues->deaf && !queues->failed)
			fail(queues);
	return 0;
}

module_param_call(fail_adapter, inject_failure, NULL, NULL, 0200);
