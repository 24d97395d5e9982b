// SPDX-License-Identifier: GPL-2.0-only

/* The C half of rust/support/compat.rs. It is a part of shims.c. */

#include <linux/irqflags.h>
#include <linux/percpu.h>

static DEFINE_PER_CPU(unsigned int, irq_depth);
static DEFINE_PER_CPU(unsigned long, irq_flags);

/*
 * With PREEMPT_RT, spinlocks sleep and interrupt handlers are threads, so interrupts stay on.
 * Otherwise preemption comes back last, so that a task which was woken meanwhile can run at once.
 */
void shim_irq_disable_nested(void)
{
	unsigned long flags;

	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return;
	preempt_disable();
	local_irq_save(flags);
	if (__this_cpu_inc_return(irq_depth) == 1)
		__this_cpu_write(irq_flags, flags);
}

void shim_irq_enable_nested(void)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return;
	if (!__this_cpu_dec_return(irq_depth))
		local_irq_restore(__this_cpu_read(irq_flags));
	preempt_enable();
}
