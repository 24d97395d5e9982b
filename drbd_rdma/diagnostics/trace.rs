// SPDX-License-Identifier: GPL-2.0-only

//! What each tracepoint says. They are declared in `bindings/drbd/trace.h`.

use super::{
    log::Tag,
    messages::{
        Explanation,
        Notice, //
    }, //
};
use core::time::Duration;
use drbd::Event;
use proto::{
    PathError,
    Terms, //
};
use support::Name;

/// Something that has happened to a path.
#[derive(Clone, Copy)]
pub(crate) enum Trace {
    /// The attempt with this number starts.
    Dial(u64),
    Fail(PathError),
    Up {
        device: Name,
        terms: Terms,
    },
    Down,
    Starved,
    /// No sign of life has come for this long.
    Stuck(Duration),
}

impl Trace {
    /// Records it, if its tracepoint is on. This does not sleep.
    pub(crate) fn record(self, tag: &Tag, path: &drbd::Path) {
        let fire = |event: Event, detail: core::fmt::Arguments<'_>| {
            event.trace(&tag.resource, &tag.peer, path, detail)
        };
        match self {
            Self::Dial(number) => fire(Event::Dial, format_args!("attempt {number}")),
            Self::Fail(error) => fire(Event::Fail, format_args!("{}", Explanation(error))),
            Self::Up { device, terms } => {
                fire(Event::Up, format_args!("{}", Notice::Up { device, terms }))
            }
            Self::Down => fire(Event::Down, format_args!("down")),
            Self::Starved => fire(Event::Stall, format_args!("no credit")),
            Self::Stuck(span) => fire(
                Event::Stall,
                format_args!("no acknowledgement for {} ms", span.as_millis() as u64),
            ),
        }
    }
}
