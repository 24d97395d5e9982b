// SPDX-License-Identifier: GPL-2.0-only

//! A configured path: what lasts from one session to the next.

use crate::{
    cause::{
        Cause,
        Kind, //
    },
    connector::Mailbox,
    log::{
        Level,
        RateLimit,
        Tag, //
    }, //
};
use core::{
    fmt,
    time::Duration, //
};
use drbd::Event;
use kernel::{
    new_mutex,
    new_spinlock,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        Mutex,
        SpinLock, //
    }, //
};
use proto::DeviceLimits;
use rdma::Device;
use support::{
    gfp,
    time, //
};

/// A number that only grows.
pub(crate) struct Counter(Atomic<u64>);

impl Default for Counter {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Counter {
    pub(crate) fn add(&self, amount: usize) {
        self.0.add(amount as u64, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// What a path has done since it was configured.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) attempts: Counter,
    pub(crate) connects: Counter,
    pub(crate) sent_messages: Counter,
    pub(crate) sent_bytes: Counter,
    pub(crate) received_messages: Counter,
    pub(crate) received_bytes: Counter,
    pub(crate) stalled_ms: Counter,
}

#[derive(Clone, Copy, Default)]
struct Record {
    up: bool,
    device: Option<Device>,
    limits: Option<DeviceLimits>,
    last_error: Option<(Cause, Duration)>,
    /// The kinds of cause that have been logged since the path was last up, newest first.
    logged: [Option<Kind>; 8],
}

#[pin_data]
pub(crate) struct Path {
    pub(crate) drbd: drbd::Path,
    pub(crate) tag: Tag,
    pub(crate) counters: Counters,
    rate_limit: RateLimit,
    /// The mailbox of the connector that speaks for the path, if there is a session.
    #[pin]
    mailbox: Mutex<Option<Arc<Mailbox>>>,
    #[pin]
    record: SpinLock<Record>,
}

impl Path {
    pub(crate) fn new(drbd: drbd::Path, tag: Tag) -> Result<Arc<Self>> {
        let path = pin_init!(Self {
            drbd,
            tag,
            counters: Counters::default(),
            rate_limit: RateLimit::new(),
            mailbox <- new_mutex!(None, "drbd_rdma::mailbox_slot"),
            record <- new_spinlock!(Record::default(), "drbd_rdma::record"),
        });
        Arc::pin_init(path, gfp()?)
    }

    /// Puts a new connector in charge, or none. The old one is stopped, and no longer listened to.
    pub(crate) fn hand_to(&self, new: Option<Arc<Mailbox>>) {
        let mut mailbox = self.mailbox.lock();
        if let Some(old) = core::mem::replace(&mut *mailbox, new) {
            old.stop();
        }
        self.publish(false);
    }

    /// Says whether the path has a lane, unless the connector with this mailbox has been stopped.
    pub(crate) fn set_up(&self, speaker: &Arc<Mailbox>, up: bool) {
        let mailbox = self.mailbox.lock();
        if mailbox
            .as_ref()
            .is_some_and(|mailbox| Arc::ptr_eq(mailbox, speaker))
        {
            self.publish(up);
        }
    }

    fn publish(&self, up: bool) {
        let mut record = self.record.lock();
        let was_up = core::mem::replace(&mut record.up, up);
        if up {
            record.logged = Default::default();
        }
        drop(record);
        if was_up && !up {
            self.trace(Event::Down, format_args!("down"));
        }
        self.drbd.set_established(up);
    }

    pub(crate) fn is_up(&self) -> bool {
        self.record.lock().up
    }

    pub(crate) fn set_device(&self, device: Device) {
        self.record.lock().device = Some(device);
    }

    /// Notes the limits of a device that was too small, for the next session to respect.
    pub(crate) fn set_limits(&self, limits: DeviceLimits) {
        self.record.lock().limits = Some(limits);
    }

    pub(crate) fn limits(&self) -> DeviceLimits {
        self.record.lock().limits.unwrap_or(DeviceLimits::NONE)
    }

    pub(crate) fn last_error(&self) -> Option<(Cause, Duration)> {
        self.record.lock().last_error
    }

    pub(crate) fn say(&self, level: Level, message: fmt::Arguments<'_>) {
        if self.rate_limit.allows() {
            self.say_unlimited(level, message);
        }
    }

    fn say_unlimited(&self, level: Level, message: fmt::Arguments<'_>) {
        let (local, peer) = (self.drbd.local, self.drbd.peer);
        self.tag
            .say(level, format_args!("path {local} - {peer}: {message}"));
    }

    pub(crate) fn trace(&self, event: Event, detail: fmt::Arguments<'_>) {
        event.trace(&self.tag.resource, &self.tag.peer, &self.drbd, detail);
    }

    /// Records what has gone wrong. Each kind of cause is logged once until the path is up again.
    pub(crate) fn report(&self, cause: Cause) {
        let Some(level) = cause.level() else { return };
        let kind = Some(cause.kind());
        let mut record = self.record.lock();
        record.last_error = Some((cause, time::now()));
        if !record.logged.contains(&kind) && self.rate_limit.allows() {
            record.logged.rotate_right(1);
            let [newest, ..] = &mut record.logged;
            *newest = kind;
            drop(record);
            self.say_unlimited(level, format_args!("{cause}"));
        }
    }

    /// Writes the path's part of the debugfs file.
    pub(crate) fn show(&self, out: &mut dyn fmt::Write) -> fmt::Result {
        let Record { up, device, .. } = *self.record.lock();
        let state = match (up, self.mailbox.lock().is_some()) {
            (true, _) => "up",
            (false, true) => "connecting",
            (false, false) => "stopped",
        };
        writeln!(
            out,
            "local: {}\npeer: {}\nstate: {state}",
            self.drbd.local, self.drbd.peer
        )?;
        if let Some(Device {
            name,
            port,
            path_mtu,
            ..
        }) = device
        {
            writeln!(
                out,
                "device: {name}\nport: {port}\nmtu: {}",
                path_mtu.unwrap_or(0)
            )?;
        }
        let counters = &self.counters;
        for (key, value) in [
            ("attempts", counters.attempts.get()),
            ("reconnects", counters.connects.get().saturating_sub(1)),
            ("sent_messages", counters.sent_messages.get()),
            ("sent_bytes", counters.sent_bytes.get()),
            ("received_messages", counters.received_messages.get()),
            ("received_bytes", counters.received_bytes.get()),
            ("stalled_ms", counters.stalled_ms.get()),
        ] {
            writeln!(out, "{key}: {value}")?;
        }
        if let Some((cause, when)) = self.last_error() {
            let age = time::now().saturating_sub(when).as_secs();
            writeln!(out, "last_error: {cause}\nlast_error_age_s: {age}")?;
        }
        Ok(())
    }
}
