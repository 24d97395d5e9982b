// SPDX-License-Identifier: GPL-2.0-only

//! A configured path: what lasts from one session to the next.

use crate::{
    diagnostics::{
        counters::Counters,
        debugfs::{
            PathSnapshot,
            PathState, //
        },
        log::{
            LoggedErrors,
            RateLimit,
            Tag, //
        },
        messages::{
            self,
            Notice, //
        },
        trace::Trace, //
    },
    mailbox::Mailbox, //
};
use core::time::Duration;
use kernel::{
    new_mutex,
    prelude::*,
    static_lock_class,
    sync::{
        Arc,
        Mutex, //
    }, //
};
use proto::{
    Cause,
    Ending,
    PathError, //
};
use rdma::Device;
use support::{
    gfp,
    time,
    SpinLockBh, //
};

/// What the path's connectors have found out.
#[derive(Clone, Copy, Default)]
struct Record {
    up: bool,
    /// Its last lane was closed deliberately, and the peer has done nothing since but decline.
    parted: bool,
    /// The device of the latest attempt.
    device: Option<Device>,
    /// What last went wrong, and when.
    last_error: Option<(PathError, Duration)>,
    /// What has been logged since the path was last up.
    logged: LoggedErrors,
}

/// The transport's side of a [`drbd::Path`].
#[pin_data]
pub(crate) struct Path {
    pub(crate) drbd: drbd::Path,
    pub(crate) tag: Tag,
    pub(crate) counters: Counters,
    rate_limit: RateLimit,
    /// The mailbox of the connector that is in charge of the path, if there is a session.
    #[pin]
    owner: Mutex<Option<Arc<Mailbox>>>,
    #[pin]
    record: SpinLockBh<Record>,
}

impl Path {
    pub(crate) fn new(drbd: drbd::Path, tag: Tag) -> Result<Arc<Self>> {
        let path = pin_init!(Self {
            drbd,
            tag,
            counters: Counters::default(),
            rate_limit: RateLimit::new(),
            owner <- new_mutex!(None, "drbd_rdma::owner"),
            record <- SpinLockBh::new(Record::default(), c"drbd_rdma::record", static_lock_class!()),
        });
        Arc::pin_init(path, gfp()?)
    }

    /// Puts a new connector in charge, or none. The old one is stopped, and no longer listened to.
    pub(crate) fn hand_to(&self, new: Option<Arc<Mailbox>>) {
        let mut owner = self.owner.lock();
        if let Some(old) = core::mem::replace(&mut *owner, new) {
            old.stop();
        }
        self.publish(false);
    }

    /// Says whether the path is up, unless the connector with this mailbox has been stopped.
    pub(crate) fn set_established(&self, caller: &Arc<Mailbox>, up: bool) {
        let owner = self.owner.lock();
        if owner
            .as_ref()
            .is_some_and(|owner| Arc::ptr_eq(owner, caller))
        {
            self.publish(up);
        }
    }

    fn publish(&self, up: bool) {
        let mut record = self.record.lock();
        let was_up = core::mem::replace(&mut record.up, up);
        if up {
            record.logged = LoggedErrors::default();
        }
        drop(record);
        if was_up && !up {
            self.trace(Trace::Down);
        }
        self.drbd.set_established(up);
    }

    pub(crate) fn is_up(&self) -> bool {
        self.record.lock().up
    }

    pub(crate) fn set_device(&self, device: Device) {
        self.record.lock().device = Some(device);
    }

    /// Logs a line, within the path's rate limit.
    pub(crate) fn say(&self, notice: Notice<'_>) {
        if self.rate_limit.allows() {
            self.tag.say_of_path(&self.drbd, notice);
        }
    }

    pub(crate) fn trace(&self, trace: Trace) {
        trace.record(&self.tag, &self.drbd);
    }

    /// Counts the end of a lane.
    pub(crate) fn note_ending(&self, ending: Ending) {
        self.record.lock().parted = ending == Ending::Deliberate;
        let counters = &self.counters;
        match ending {
            Ending::Deliberate => counters.closes.add(1),
            Ending::Failover | Ending::Failure => counters.failures.add(1),
        }
        counters.failovers.add((ending == Ending::Failover).into());
    }

    /// Counts and reports the error that has ended an attempt, a request or a lane.
    pub(crate) fn note_error(&self, error: PathError) {
        if let Some(cause) = error.cause() {
            self.counters.errors.of(cause).add(1);
        }
        let closes = matches!(error, PathError::Closed | PathError::Disconnected);
        self.record.lock().parted &= closes || error.cause() == Some(Cause::Refused);
        self.report(error);
    }

    /// Records what has gone wrong. Each kind of error is logged once until the path is up again.
    pub(crate) fn report(&self, error: PathError) {
        if !messages::is_worth_reporting(error) {
            return;
        }
        let mut record = self.record.lock();
        record.last_error = Some((error, time::now()));
        if !record.logged.contains(error) && self.rate_limit.allows() {
            record.logged.insert(error);
            drop(record);
            self.tag.say_of_path(&self.drbd, Notice::Error(error));
        }
    }

    pub(crate) fn snapshot(&self) -> PathSnapshot<'_> {
        let Record {
            up,
            parted,
            device,
            last_error,
            ..
        } = *self.record.lock();
        let wanted = self.owner.lock().is_some();
        PathSnapshot {
            addresses: &self.drbd,
            deliberate: !up && (parted || !wanted),
            state: match (up, wanted) {
                (true, _) => PathState::Up,
                (false, true) => PathState::Connecting,
                (false, false) => PathState::Stopped,
            },
            device,
            counters: &self.counters,
            last_error: last_error.map(|(error, when)| (error, time::now().saturating_sub(when))),
        }
    }
}
