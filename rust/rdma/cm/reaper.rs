// SPDX-License-Identifier: GPL-2.0-only

//! The one place where an id and all that hangs on it are destroyed.

use super::shared::{
    Handle,
    Resources,
    Shared, //
};
use crate::{
    c,
    counts::{
        Counted,
        IDS, //
    },
    Failure, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use support::{
    executor::{
        Job,
        Next,
        Spawner, //
    },
    Thread, //
};

/// Makes the state for an id to come, together with its reaper. There is no other way to make an id.
pub(super) fn start(thread: Thread, spawner: &Spawner) -> Result<Handle> {
    let job = spawner.reserve(thread)?;
    let shared = Shared::new(thread, spawner, job.waker())?;
    let reaper = Reaper {
        shared: shared.clone(),
        _counted: Counted::new(&IDS),
    };
    job.start_waiting(thread, reaper)?;
    Ok(Handle(shared))
}

/// Waits for its id to fail or be closed, and then releases it.
///
/// It is made with the id, so closing needs no memory. It waits for calls inside the gate and for
/// the RDMA core, but never for the id's owner or another reaper. On iWARP, those waits can last as
/// long as a pending handshake.
struct Reaper {
    shared: Arc<Shared>,
    _counted: Counted,
}

impl Reaper {
    /// Releases an id that has failed.
    fn reap(&self, thread: Thread) {
        let shared = &*self.shared;
        // Any call that could still make queues is inside the gate.
        drop(shared.gate.lock());
        // A sick device can take minutes over this, and the owner must not wait for it.
        let Resources {
            queues,
            mut completions,
        } = core::mem::take(&mut *shared.channel.lock());
        if let Some(queues) = queues {
            queues.stop(thread, &mut completions);
        }
        completions.stopped = true;
        shared.channel.lock().completions = completions;
        let id = {
            let _gate = shared.gate.lock();
            let mut events = shared.events.lock();
            shared.wake(&events);
            events.id.take()
        };
        // The id goes last, because it is what keeps the device from being removed.
        if let Some(id) = id {
            // An address request holds no reference to its id, and the core only cancels it if the
            // id is still in the state that made it. A removal or a failure ends that state early.
            // SAFETY: The id is valid, and no call can make a request any more. This waits for the
            // request's callback, and so for a `handler_mutex`, which we do not hold: see below.
            unsafe { c::rdma_addr_cancel(&raw mut (*id.0.as_ptr()).route.addr.dev_addr) };
            // SAFETY: We have taken the id out of everyone's reach, and its queue pair is gone. A
            // job of our own queue does not hold a `handler_mutex`, and neither does whoever drops
            // the stack, since no caller's code with a `Thread` ever runs under one.
            unsafe { c::rdma_destroy_id(id.0.as_ptr()) };
        }
        shared.leave_backlog();

        let mut events = shared.events.lock();
        let unclaimed = core::mem::take(&mut events.requests);
        events.released = true;
        shared.wake(&events);
        drop(events);
        drop(unclaimed);
    }
}

impl Job for Reaper {
    fn run(&mut self, thread: Thread) -> Next {
        if self.shared.status().is_ok() {
            self.shared.notify_if_overtaken(thread);
            return Next::Woken;
        }
        self.reap(thread);
        Next::Done
    }

    fn cancel(&mut self, thread: Thread) {
        self.shared.fail(Failure::Closed);
        self.reap(thread);
    }
}
