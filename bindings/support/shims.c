// SPDX-License-Identifier: GPL-2.0-only

/* The general kernel macros and inline functions that the kernel crate does not forward. */

#include <linux/bio.h>
#include <linux/bottom_half.h>
#include <linux/completion.h>
#include <linux/jiffies.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/socket.h>
#include <linux/timer.h>
#include <linux/umh.h>
#include <net/net_namespace.h>

#include "compat.c"
#include "work.c"

void shim_timer_setup(struct timer_list *timer, void (*func)(struct timer_list *))
{
	timer_setup(timer, func, 0);
}

/* With PREEMPT_RT, only in_task() shows a bottom half, and only RCU's count shows a spinlock. */
bool shim_may_sleep(void)
{
	return in_task() && !in_atomic() && !irqs_disabled() && !rcu_preempt_depth();
}

void shim_local_bh_disable(void)
{
	local_bh_disable();
}

void shim_local_bh_enable(void)
{
	local_bh_enable();
}

u64 shim_get_jiffies_64(void)
{
	return get_jiffies_64();
}

const gfp_t SHIM_GFP_NOIO = GFP_NOIO;
const gfp_t SHIM_GFP_AT_HAND = GFP_NOWAIT | __GFP_NOMEMALLOC;

/* Whoever asks for several pages copes with a failure, which is likely beyond order 3. */
struct page *shim_alloc_compound(int node, gfp_t flags, unsigned int order)
{
	if (node < 0 || node >= MAX_NUMNODES || !node_online(node))
		node = NUMA_NO_NODE;
	if (order)
		flags |= __GFP_COMP | __GFP_NOWARN | __GFP_RETRY_MAYFAIL;
	return order <= MAX_PAGE_ORDER ? alloc_pages_node(node, flags, order) : NULL;
}

unsigned long shim_totalram_pages(void)
{
	return totalram_pages();
}

unsigned int shim_memalloc_noio_save(void)
{
	return memalloc_noio_save();
}

void shim_memalloc_noio_restore(unsigned int flags)
{
	memalloc_noio_restore(flags);
}

void shim_get_page(struct page *page)
{
	get_page(page);
}

void shim_put_page(struct page *page)
{
	put_page(page);
}

void *shim_page_address(struct page *page)
{
	return page_address(page);
}

struct kset *shim_module_kset(void)
{
	return THIS_MODULE->mkobj.kobj.kset;
}

static const struct kernel_param *find_parameter(const char *name)
{
	for (unsigned int i = 0; i < THIS_MODULE->num_kp; i++) {
		if (!strcmp(THIS_MODULE->kp[i].name, name))
			return &THIS_MODULE->kp[i];
	}
	return NULL;
}

int shim_module_parameter(const char *name, s64 *value)
{
	const struct kernel_param *param = find_parameter(name);

	if (!param)
		return -ENOENT;
	if (param->ops->get == param_get_bool)
		*value = READ_ONCE(*(bool *)param->arg);
	else if (param->ops->get == param_get_int)
		*value = READ_ONCE(*(int *)param->arg);
	else if (param->ops->get == param_get_uint)
		*value = READ_ONCE(*(unsigned int *)param->arg);
	else
		return -EINVAL;
	return 0;
}

int shim_module_text_parameter(const char *name, char *text, size_t size)
{
	const struct kernel_param *param = find_parameter(name);

	if (!param)
		return -ENOENT;
	if (param->ops->get != param_get_string)
		return -EINVAL;
	return strscpy(text, param->str->string, size) < 0 ? -E2BIG : 0;
}

bool shim_try_module_get(struct module *module)
{
	return try_module_get(module);
}

void shim_module_put(struct module *module)
{
	module_put(module);
}

u64 shim_net_cookie(const struct net *net)
{
	return net->net_cookie;
}

struct net *shim_get_net_by_cookie(u64 cookie)
{
	struct net *net, *found = NULL;

	rcu_read_lock();
	for_each_net_rcu(net) {
		if (net->net_cookie == cookie) {
			found = maybe_get_net(net);
			break;
		}
	}
	rcu_read_unlock();
	return found;
}

bool shim_net_is_active(struct net *net)
{
	return ns_ref_active_read(net) > 0;
}

struct net *shim_get_net(struct net *net)
{
	return get_net(net);
}

void shim_put_net(struct net *net)
{
	put_net(net);
}

unsigned long shim_page_size(struct page *page)
{
	return page_size(page);
}

/* From the start of this page to the end of its folio. */
size_t shim_folio_bytes_from(struct page *page)
{
	struct folio *folio = page_folio(page);

	return folio_size(folio) - folio_page_idx(folio, page) * PAGE_SIZE;
}

/* As bio_iter_iovec(), but to the end of the vector, which may go on over many pages. */
struct bio_vec shim_bio_iter_run(struct bio *bio, struct bvec_iter iter)
{
	struct bio_vec run = bio_iter_iovec(bio, iter);

	run.bv_len = mp_bvec_iter_len(bio->bi_io_vec, iter);
	return run;
}

void shim_bio_advance_iter_single(const struct bio *bio, struct bvec_iter *iter, unsigned int bytes)
{
	bio_advance_iter_single(bio, iter, bytes);
}
