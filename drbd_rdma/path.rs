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
    PathError,
    Terms, //
};
use rdma::Device;
use support::{
    gfp,
    time,
    SpinLockBh,
    Thread, //
};

/// What the path's connectors have found out.
#[derive(Clone, Copy, Default)]
struct Record {
    /// The path's last lane was closed on purpose. Since then, the only errors have been refusals.
    closed_on_purpose: bool,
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
    pub(crate) fn new(thread: Thread, drbd: drbd::Path, tag: Tag) -> Result<Arc<Self>> {
        let path = pin_init!(Self {
            drbd,
            tag,
            counters: Counters::default(),
            rate_limit: RateLimit::new(),
            owner <- new_mutex!(None, "drbd_rdma::owner"),
            record <- SpinLockBh::new(Record::default(), c"drbd_rdma::record", static_lock_class!()),
        });
        Arc::pin_init(path, gfp(thread)?)
    }

    /// Puts a new connector in charge, or none. The old connector is stopped, and is ignored from now on.
    pub(crate) fn hand_to(&self, thread: Thread, new: Option<Arc<Mailbox>>) {
        let mut owner = self.owner.lock();
        if let Some(old) = core::mem::replace(&mut *owner, new) {
            old.stop();
        }
        self.publish(thread, false);
    }

    /// Says whether the path is up, unless the connector with this mailbox has been stopped.
    fn set_established(&self, thread: Thread, caller: &Arc<Mailbox>, up: bool) {
        let owner = self.owner.lock();
        if owner
            .as_ref()
            .is_some_and(|owner| Arc::ptr_eq(owner, caller))
        {
            self.publish(thread, up);
        }
    }

    /// The caller holds the lock of `owner`.
    fn publish(&self, thread: Thread, up: bool) {
        if up {
            self.record.lock().logged = LoggedErrors::default();
        } else if self.is_up(thread) {
            self.trace(Trace::Down);
        }
        self.drbd.set_established(thread, up);
    }

    /// Whether DRBD has been told that the path is up.
    pub(crate) fn is_up(&self, thread: Thread) -> bool {
        self.drbd.is_established(thread)
    }

    pub(crate) fn note_dialling(&self) {
        self.counters.attempts.add(1);
        self.trace(Trace::Dial(self.counters.attempts.get()));
    }

    /// Counts and announces a new lane of the connector with this mailbox.
    pub(crate) fn note_up(&self, thread: Thread, caller: &Arc<Mailbox>, terms: Terms) {
        self.counters.connects.add(1);
        self.set_established(thread, caller, true);
        let device = self.record.lock().device;
        if let Some(Device { name: device, .. }) = device {
            self.trace(Trace::Up { device, terms });
            self.say(Notice::Up { device, terms });
        }
    }

    /// Warns if the lane's packets carry another type of service than the module's parameter asks for.
    pub(crate) fn check_type_of_service(&self, used: Option<u8>, wanted: u8) {
        if let Some(used) = used.filter(|&used| used != wanted) {
            self.say(Notice::TypeOfService { used, wanted });
        }
    }

    /// Counts and reports the end of an attempt or a lane of the connector with this mailbox.
    pub(crate) fn note_down(&self, thread: Thread, caller: &Arc<Mailbox>, error: PathError) {
        self.trace(Trace::Fail(error));
        self.note_error(error);
        self.set_established(thread, caller, false);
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
        self.record.lock().closed_on_purpose = ending == Ending::Deliberate;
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
        self.record.lock().closed_on_purpose &= closes || error.cause() == Some(Cause::Refused);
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

    pub(crate) fn snapshot(&self, thread: Thread) -> PathSnapshot<'_> {
        let Record {
            closed_on_purpose,
            device,
            last_error,
            ..
        } = *self.record.lock();
        let (up, wanted) = (self.is_up(thread), self.owner.lock().is_some());
        PathSnapshot {
            addresses: &self.drbd,
            deliberate: !up && (closed_on_purpose || !wanted),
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
