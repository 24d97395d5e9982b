// SPDX-License-Identifier: GPL-2.0-only

//! Callers of `rust/rdma` that are safe Rust, and do their worst.
//!
//! "Handling an event" is what a job does when an id has woken it. The harness fails these cases on
//! any report from lockdep or the atomic-sleep check.

use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};

#[kunit_tests(hostile)]
mod tests {
    use super::*;
    use crate::testing::{
        glue::as_if_reclaiming,
        rig::*, //
    };
    use core::mem::ManuallyDrop;
    use kernel::{
        new_mutex,
        static_lock_class,
        sync::Arc, //
    };
    use rdma::{
        state::*,
        Failure,
        Id,
        LiveCounts, //
    };
    use support::{
        compat::{
            SpinLockIrq,
            ENOTCONN,
            ESHUTDOWN, //
        },
        executor::{
            AtomicJob,
            Next, //
        },
        Deque,
        Page,
        Thread, //
    };

    /// Has a job call `handle` with the id whenever that wakes it, until the id is gone.
    fn on_events<S: 'static>(
        rig: &Rig,
        id: Id<S>,
        mut handle: impl FnMut(Id<S>) -> Option<Id<S>> + Send + 'static,
    ) -> Outcome {
        let job = rig.services.setup.reserve(thread())?;
        id.set_waker(&job.waker());
        let mut id = Some(id);
        Ok(job.start(
            thread(),
            Call(move || {
                id = id.take().and_then(&mut handle);
                id.as_ref().map_or(Next::Done, |_| Next::Woken)
            }),
        )?)
    }

    #[test]
    fn drops_the_last_handle_while_handling_an_event() -> Outcome {
        Rig::run(|rig| {
            for _ in 0..20 {
                on_events(rig, rig.call(FAR, &[])?, |id| {
                    id.status().is_ok().then_some(id)
                })?;
                on_events(rig, rig.resolve(NEAR, FAR, LIMIT)?, |id| {
                    try_advance(id).err()
                })?;
            }
            Ok(())
        })
    }

    #[test]
    fn drops_the_last_handle_from_a_completion() -> Outcome {
        Rig::run(|rig| {
            let (near, far) = rig.pair()?;
            let mut arrivals = Deque::new(thread(), 1)?;
            on_events(rig, far, move |far| {
                while far.poll(&mut arrivals).more && arrivals.is_empty() {}
                arrivals.is_empty().then_some(far)
            })?;
            send(&near, 1, b"goodbye")?;
            check!(failure(&near)? == Failure::Disconnected);
            Ok(())
        })
    }

    #[test]
    fn drops_everything_under_a_spinlock_with_interrupts_off() -> Outcome {
        Rig::run(|rig| {
            let (near, far) = rig.pair()?;
            send(&near, 1, b"held")?;
            let live = (
                receive(&far)?,
                near,
                far,
                rig.listen(FAR_TOO)?,
                rig.call(FAR_TOO, &[])?,
            );
            // For this one the caller has the very last reference.
            let dead = rig.call(([203, 0, 113, 2], 1).into(), &[])?;
            failure(&dead)?;
            let lock = SpinLockIrq::new(Some((live, dead)), c"hostile", static_lock_class!());
            let lock = KBox::pin_init(lock, GFP_KERNEL)?;
            *lock.lock() = None;
            Ok(())
        })
    }

    #[test]
    fn asks_for_a_thread_in_an_atomic_job_and_with_interrupts_off() -> Outcome {
        const GIVEN: u32 = 1;
        const REFUSED: u32 = 2;
        struct Asker(Arc<Atomic<u32>>);

        impl AtomicJob for Asker {
            fn run(&mut self) -> Next {
                let answer = Thread::current().map_or(REFUSED, |_| GIVEN);
                self.0.store(answer, Relaxed);
                Next::Done
            }
        }

        Rig::run(|rig| {
            let answer = Arc::new(Atomic::new(0), GFP_KERNEL).map_err(Error::from)?;
            let job = rig.services.io.reserve(thread())?;
            job.start(thread(), Asker(answer.clone()))?;
            eventually!(answer.load(Relaxed) != 0);
            check!(answer.load(Relaxed) == REFUSED);

            let lock = SpinLockIrq::new((), c"hostile", static_lock_class!());
            let lock = KBox::pin_init(lock, GFP_KERNEL)?;
            let guard = lock.lock();
            let under_the_lock = Thread::current().err();
            drop(guard);
            check!(under_the_lock == Some(EAGAIN));
            Ok(())
        })
    }

    #[test]
    fn allocates_during_memory_reclaim_outside_any_job() -> Outcome {
        Ok(as_if_reclaiming(|| {
            let pages: KVVec<_> = support::collect(thread(), 2, || Page::new(thread()))?;
            KBox::new(pages, support::gfp(thread())?)?;
            Deque::<u8>::new(thread(), 1).map(drop)
        })?)
    }

    #[test]
    fn connects_and_accepts_while_handling_an_event() -> Outcome {
        Rig::run(|rig| {
            let ids = Arc::pin_init(new_mutex!(KVec::<Id<Connecting>>::new()), GFP_KERNEL)?;
            let keep = |ids: Arc<kernel::sync::Mutex<KVec<_>>>| {
                move |id: Result<_, Failure>| {
                    id.is_ok_and(|id| ids.lock().push(id, GFP_KERNEL).is_ok())
                }
            };
            let (accepted, dialled) = (keep(ids.clone()), keep(ids.clone()));
            on_events(rig, rig.listen(FAR)?, move |listener| {
                let Some(request) = listener.next_request() else {
                    return Some(listener);
                };
                accepted(Rig::equip(request).and_then(|id| id.accept(thread(), saying(&[]))));
                None
            })?;
            let id = reach(rig.resolve(NEAR, FAR, LIMIT)?)?;
            on_events(rig, id.resolve_route(thread(), LIMIT)?, move |id| {
                try_advance(id)
                    .map(|id| {
                        dialled(Rig::equip(id).and_then(|id| id.connect(thread(), saying(&[]))))
                    })
                    .err()
            })?;
            eventually!(ids.lock().len() == 2);
            let mut ids = core::mem::take(&mut *ids.lock());
            let _both = (
                ids.pop().map(reach).transpose()?,
                ids.pop().map(reach).transpose()?,
            );
            Ok(())
        })
    }

    #[test]
    fn closes_while_handling_an_event_and_waits_for_the_release() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            on_events(rig, rig.call(FAR, &[])?, |id| {
                try_advance(id).map(|id| (id.close(), failure(&id))).err()
            })?;
            check!(
                failure(&Rig::equip(Rig::request(&listener)?)?.accept(thread(), saying(&[]))?)?
                    == Failure::Disconnected
            );
            Ok(())
        })
    }

    #[test]
    fn closes_a_listener_under_a_lock_that_event_handling_takes() -> Outcome {
        Rig::run(|rig| {
            let lock = Arc::pin_init(new_mutex!(0_u32), GFP_KERNEL)?;
            for round in 1..=10 {
                let (listener, handled) = (rig.listen(FAR)?, lock.clone());
                on_events(rig, rig.call(FAR, &[])?, move |id| {
                    let mut count = handled.lock();
                    // Look only once: the rejection can arrive at any moment.
                    let alive = id.status().is_ok();
                    *count += u32::from(!alive);
                    alive.then_some(id)
                })?;
                let guard = lock.lock();
                listener.close();
                failure(&listener)?;
                drop(guard);
                eventually!(*lock.lock() == round);
            }
            Ok(())
        })
    }

    /// The handles are only taken back once everything is released, to spare kmemleak their memory.
    fn forgets_its_handles(rig: &mut Rig, end: impl FnOnce(&mut Rig) -> Outcome) -> Outcome {
        let forgotten =
            ManuallyDrop::new((rig.pair()?, rig.listen(FAR_TOO)?, rig.call(FAR_TOO, &[])?));
        end(rig)?;
        rig.check_released()?;
        drop(ManuallyDrop::into_inner(forgotten));
        Ok(())
    }

    fn remove_the_device(_: &mut Rig) -> Outcome {
        sh(Rig::DELETE_DEVICES)?;
        Rig::wait_until_devices_are_gone()
    }

    /// Nothing may be left even for a moment afterwards, since the module's code is about to go.
    fn unload(rig: &mut Rig) -> Outcome {
        rig.unload();
        check!(LiveCounts::take() == LiveCounts::default());
        check!(rig.bind(NEAR).err() == Some(ESHUTDOWN));
        Ok(())
    }

    #[test]
    fn forgets_its_handles_and_removes_the_device() -> Outcome {
        Rig::run(|rig| forgets_its_handles(rig, remove_the_device))
    }

    #[test]
    fn forgets_its_handles_and_unloads() -> Outcome {
        Rig::run(|rig| forgets_its_handles(rig, unload))
    }

    /// The buffer must be unmapped without its holder's help, and stay usable as memory.
    fn holds_a_mapped_buffer(rig: &mut Rig, end: impl FnOnce(&mut Rig) -> Outcome) -> Outcome {
        let (near, far) = rig.pair()?;
        send(&near, 1, b"kept")?;
        let mut buffer = receive(&far)?.buffer;
        end(rig)?;
        rig.check_released()?;
        let mut page = Page::new(thread())?;
        buffer.exchange(0, &mut page)?;
        check!(page.bytes().starts_with(b"kept"));
        check!(far.receive_into(buffer) == Err(ENOTCONN));
        check!(send(&near, 1, b"late") == Err(ENOTCONN));
        Ok(())
    }

    #[test]
    fn holds_a_mapped_buffer_and_removes_the_device() -> Outcome {
        Rig::run(|rig| holds_a_mapped_buffer(rig, remove_the_device))
    }

    #[test]
    fn holds_a_mapped_buffer_and_unloads() -> Outcome {
        Rig::run(|rig| holds_a_mapped_buffer(rig, unload))
    }

    #[test]
    fn removes_the_device_during_address_resolution() -> Outcome {
        Rig::run(|rig| {
            for _ in 0..3 {
                let waiting = rig.resolve(NEAR, NOBODY, 4 * LIMIT)?;
                sh(Rig::DELETE_DEVICES)?;
                // More of them race with the removal, at every step from the bind on.
                eventually!({
                    drop(rig.route(FAR));
                    waiting.is_released()
                });
                check!(waiting.status() == Err(Failure::DeviceRemoved));
                Rig::wait_until_devices_are_gone()?;
                sh(Rig::ADD_DEVICES)?;
            }
            rig.pair().map(drop)
        })
    }
}
