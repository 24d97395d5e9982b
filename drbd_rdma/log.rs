// SPDX-License-Identifier: GPL-2.0-only

//! Messages for the administrator.

use core::{
    fmt,
    time::Duration, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};
use support::{
    time,
    Name, //
};

/// How much attention a message calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    /// It happens in a healthy cluster.
    Info,
    /// Something is wrong, and we are working round it or trying again.
    Warning,
    /// The peer or the configuration is broken.
    Error,
}

/// Names a connection, as each of its messages does first.
#[derive(Clone, Copy)]
pub(crate) struct Tag {
    pub(crate) resource: Name,
    pub(crate) peer: Name,
}

impl Tag {
    pub(crate) fn new(settings: &drbd::Settings) -> Self {
        Self {
            resource: settings.resource,
            peer: settings.peer,
        }
    }

    pub(crate) fn say(&self, level: Level, message: fmt::Arguments<'_>) {
        print(
            level,
            format_args!("{} {}: {message}", self.resource, self.peer),
        );
    }
}

fn print(level: Level, line: fmt::Arguments<'_>) {
    match level {
        Level::Info => pr_info!("{line}\n"),
        Level::Warning => pr_warn!("{line}\n"),
        Level::Error => pr_err!("{line}\n"),
    }
}

/// Allows a burst of messages, and then one now and then.
pub(crate) struct RateLimit {
    /// The time, in seconds, by which the messages so far will have been paid for.
    paid_until: Atomic<u64>,
}

impl RateLimit {
    const BURST: u64 = 20;
    const INTERVAL: Duration = Duration::from_secs(5);

    pub(crate) const fn new() -> Self {
        Self {
            paid_until: Atomic::new(0),
        }
    }

    pub(crate) fn allows(&self) -> bool {
        let (now, cost) = (time::now().as_secs(), Self::INTERVAL.as_secs());
        let paid_until = self.paid_until.load(Relaxed).max(now);
        let allowed = paid_until - now < Self::BURST * cost;
        if allowed {
            self.paid_until.store(paid_until + cost, Relaxed);
        }
        allowed
    }
}
