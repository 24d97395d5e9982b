// SPDX-License-Identifier: GPL-2.0-only

//! A session: one DRBD connection, from a connect to the next close.
//!
//! A session has four callers. In the module they take turns under the spinlock of `SharedSession`:
//!
//! | Caller | Methods |
//! |---|---|
//! | DRBD's senders | [`Session::write`], [`Session::hint`], [`Session::close`] |
//! | DRBD's receiver, through a [`Reader`](crate::Reader) | [`Session::take`], [`Session::recycle`] |
//! | the poller | [`Session::poll_links`], `take` and `recycle` for control, then [`Session::advance`] |
//! | each path's [`Dialler`](crate::Dialler) | the methods in `setup.rs` |
//!
//! After any call, [`Session::take_wakeups`] tells which of the other callers must be woken.

mod backlog;
mod closing;
mod gap;
mod health;
pub(crate) mod incoming;
pub(crate) mod lane;
mod lanes;
mod native;
pub(crate) mod ops;
mod plain;
pub(crate) mod reader;
mod ring;
mod send_queue;
pub(crate) mod setup;
mod streams;

use crate::{
    config::{
        queues::MAX_LANES,
        timeouts::{
            Timeouts,
            CLOSE_PATIENCE,
            TICK, //
        },
        Config, //
    },
    error::{
        PathError,
        Violation, //
    },
    identity::{
        Identity,
        Terms, //
    },
    platform::{
        Payload,
        Platform, //
    },
    stream::Stream,
    time::Instant,
    wire::SMALL, //
};
use backlog::Backlog;
use closing::Closing;
use incoming::Incoming;
use lane::{
    LaneId,
    LaneStatus, //
};
use ops::{
    End,
    Hold,
    Occupancy,
    Scope,
    SessionOps,
    Written, //
};
use streams::{
    on_either,
    Streams, //
};

/// What DRBD says about the data to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// More will follow until [`Hint::Uncork`].
    Cork,
    /// That was all for now.
    Uncork,
    /// What has been written so far is urgent.
    Push,
}

/// A write has failed, because the session is closing, has ended, or has never had a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotConnected;

/// The callers that must be woken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wakeups {
    /// [`Session::advance`] has to be called.
    pub poller: bool,
    /// The session has become connected, or there is data to read.
    pub reader: bool,
    /// There is room to write, or the session has ended.
    pub writers: bool,
}

/// When the next tick is. An idle session has none, and so never wakes a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum NextTick {
    Never,
    /// The poller has been woken to schedule the tick.
    Requested,
    At(Instant),
}

/// One DRBD connection, from a connect to the next close. It owns its lanes and all their buffers.
#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub struct Session<P: Platform> {
    config: Config,
    identity: Identity,
    streams: Option<Streams<P>>,
    last_lane: LaneId,
    /// The peer has sent a valid message.
    heard_peer: bool,
    /// DRBD has said that more data will follow, until it says otherwise.
    corked: bool,
    hold: Hold,
    /// At the last push, some of DRBD's pages had not been posted. The sender then waits for as long as
    /// acknowledgements keep coming, so each acknowledgement must wake it.
    pushing: bool,
    /// DRBD is closing the session, and waits for the peer to get what was written.
    closing: Option<Closing>,
    end: Option<End>,
    backlog: Backlog,
    next_tick: NextTick,
    wakeups: Wakeups,
}

impl<P: Platform> Session<P> {
    /// Starts a session without lanes, whose number is `random`.
    pub fn new(config: Config, random: u64) -> Self {
        Self {
            config,
            identity: Identity::new(random),
            streams: None,
            last_lane: LaneId::default(),
            heard_peer: false,
            corked: false,
            hold: Hold::Never,
            pushing: false,
            closing: None,
            end: None,
            backlog: Backlog::Empty,
            next_tick: NextTick::Never,
            wakeups: Wakeups::default(),
        }
    }

    /// The session's configuration.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Follows a change of DRBD's timeouts. The change applies at once to waits that are counted in
    /// ticks, and to an attempt from its next phase. A queue pair keeps the [`Timeouts::packet`] that it
    /// was made with.
    pub fn set_timeouts(&mut self, timeouts: Timeouts) {
        self.config.timeouts = timeouts;
    }

    /// The terms that the first lane has decided.
    pub fn terms(&self) -> Option<Terms> {
        self.identity.terms()
    }

    /// The terms, once the peer has sent a valid message. Only then are they final.
    pub fn final_terms(&self) -> Option<Terms> {
        self.terms().filter(|_| self.heard_peer)
    }

    /// Whether the peer has sent a valid message, and the session has not ended. A connected session
    /// may have no lane for a moment.
    pub fn is_connected(&self) -> bool {
        self.heard_peer && !self.is_over()
    }

    /// Whether the session has ended. The peer's last messages may still be arriving.
    pub fn is_over(&self) -> bool {
        self.end.is_some()
    }

    /// How the session has ended. This is `None` until all queue pairs have stopped.
    pub fn outcome(&self) -> Option<End> {
        self.end.filter(|_| self.lanes().next().is_none())
    }

    /// The session's lanes, including those that are closing.
    pub fn lanes(&self) -> impl Iterator<Item = LaneStatus<'_, P>> {
        (0..MAX_LANES).filter_map(
            |index| on_either!(self.streams.as_ref()?, s => Some(s.lanes().get(index)?.status())),
        )
    }

    /// The links of the lanes, through which a test plays the device.
    #[cfg(not(MODULE))]
    pub fn links_mut(&mut self) -> impl Iterator<Item = &mut P::Link> {
        let (plain, native) = match &mut self.streams {
            Some(Streams::Plain(streams)) => (Some(streams.lanes_mut().all_mut()), None),
            Some(Streams::Native(streams)) => (None, Some(streams.lanes_mut().all_mut())),
            None => (None, None),
        };
        let plain = plain.into_iter().flatten().map(|lane| &mut lane.link);
        plain.chain(native.into_iter().flatten().map(|lane| &mut lane.link))
    }

    /// How full the data stream's buffers are.
    pub fn occupancy(&self) -> Occupancy {
        (self.streams.as_ref()).map_or_else(
            Occupancy::default,
            |streams| on_either!(streams, s => s.occupancy()),
        )
    }

    /// The callers that must be woken for what has happened since the last call of this method.
    pub fn take_wakeups(&mut self) -> Wakeups {
        core::mem::take(&mut self.wakeups)
    }

    /// The streams of a session that has had a lane, and has not ended.
    fn live(&mut self) -> Option<&mut Streams<P>> {
        self.streams.as_mut().filter(|_| self.end.is_none())
    }

    /// Takes the start of `payload`, or all of it. `more` says that another write follows at once.
    pub fn write(
        &mut self,
        stream: Stream,
        payload: &mut impl Payload<P>,
        more: bool,
    ) -> Result<Written, NotConnected> {
        let open = self.closing.is_none();
        let streams = (self.live().filter(|_| open)).ok_or(NotConnected)?;
        let is_header = more && payload.remaining() <= SMALL;
        let written = on_either!(streams, s => s.write(stream, payload));
        if stream == Stream::Data {
            self.hold = match written {
                Written::Turn => Hold::Always,
                Written::All if more => Hold::Always,
                Written::All if self.corked => Hold::WhileBusy,
                // A writer that has to wait for room must not hold back what would make that room.
                Written::All | Written::Blocked => Hold::Never,
            };
            // A header leaves with the write that follows it, or else at the next tick.
            if is_header && written == Written::All && self.has_ticks() {
                return Ok(written);
            }
        }
        self.transmit();
        Ok(written)
    }

    /// Takes a hint about the data stream. DRBD batches control packets by itself.
    pub fn hint(&mut self, hint: Hint) {
        match hint {
            Hint::Cork => return self.corked = self.live().is_some(),
            Hint::Uncork => (self.corked, self.hold) = (false, Hold::Never),
            Hint::Push => self.hold = Hold::Never,
        }
        self.transmit();
        self.pushing = hint == Hint::Push && self.has_unposted_pages();
    }

    /// Whether a close would now cut the data stream short, because some of DRBD's pages are
    /// waiting to be posted.
    pub fn has_unposted_pages(&self) -> bool {
        let streams = self.streams.as_ref().filter(|_| !self.is_over());
        streams.is_some_and(|streams| on_either!(streams, s => s.has_unposted_pages()))
    }

    /// Takes the stream's next message, if it has arrived. This also works after the end.
    pub fn take(&mut self, stream: Stream) -> Option<Incoming<P>> {
        on_either!(self.streams.as_mut()?, s => s.take(stream))
    }

    /// Takes back a message that has been read, so that the peer can have its credit again.
    ///
    /// Credits for control messages wait for [`Self::advance`], so that one grant returns them all.
    pub fn recycle(&mut self, message: Incoming<P>) {
        let Some(streams) = &mut self.streams else {
            return;
        };
        let stream = message.stream;
        on_either!(streams, s => s.recycle(message));
        if stream == Stream::Data {
            self.transmit();
        }
    }

    /// Ends the session, because the stream bytes of a message break DRBD's own protocol.
    pub fn refuse(&mut self, message: &Incoming<P>, violation: Violation) {
        if let Some(streams) = self.live() {
            on_either!(streams, s => s.lanes_mut().blame(&message.buffer, violation.into()));
        }
        self.end(End::Failed);
    }

    fn post(&mut self) {
        let hold = self.hold;
        let more = (self.live()).is_some_and(|streams| on_either!(streams, s => s.transmit(hold)));
        self.wakeups.poller |= more;
    }

    fn has_ticks(&self) -> bool {
        !matches!(self.next_tick, NextTick::Never)
    }

    fn needs_ticks(&mut self) -> bool {
        (self.live()).is_some_and(|streams| on_either!(streams, s => !s.is_idle()))
    }

    /// Posts what can be posted, and starts the ticks if they are needed.
    fn transmit(&mut self) {
        self.post();
        if !self.has_ticks() && self.needs_ticks() {
            (self.next_tick, self.wakeups.poller) = (NextTick::Requested, true);
        }
    }

    /// Collects a batch of completions from each link, and returns whether there may be more.
    ///
    /// This posts nothing, so that the [`Self::advance`] which must follow can do it all at once.
    pub fn poll_links(&mut self) -> bool {
        self.poll(Scope::All)
    }

    /// As [`Self::poll_links`], but leaves out the links that have signalled nothing, unless the session has
    /// a timeout to judge at `now`. A timeout must not rely on interrupts, because they can be late.
    pub fn poll_links_with_news(&mut self, now: Instant) -> bool {
        let is_tick_due = matches!(self.next_tick, NextTick::At(due) if now >= due);
        self.poll(match is_tick_due || self.closing.is_some() {
            true => Scope::All,
            false => Scope::WithNews,
        })
    }

    fn poll(&mut self, scope: Scope) -> bool {
        let Some(streams) = &mut self.streams else {
            return false;
        };
        let pass = on_either!(streams, s => s.poll_links(&self.config, scope));
        self.wakeups.poller |= pass.is_growing;
        if !self.heard_peer {
            let dialled = on_either!(streams, s => {
                (s.lanes().all().find(|lane| lane.has_first_message())).map(|lane| lane.dialled)
            });
            if let Some(dialled) = dialled {
                self.identity.on_first_message(dialled);
                (self.heard_peer, self.wakeups.reader) = (true, true);
            }
        }
        self.wakeups.reader |= pass.readable;
        self.wakeups.writers |= pass.released || (self.pushing && pass.acknowledged);
        self.backlog.note_pass(pass.more);
        if let Some(closing) = self.closing.as_mut().filter(|_| pass.acknowledged) {
            closing.note_progress();
        }
        match pass.end {
            None => {}
            Some(_) if self.has_unverified_peer() => self.forget_unverified_peer(),
            Some(end) => self.end(end),
        }
        pass.more
    }

    /// Collects all that has arrived. A thread does this before it gives up a wait, because the
    /// poller may have been stalled.
    pub fn catch_up(&mut self) {
        (0..backlog::MOST_PASSES).all(|_| self.poll_links());
        self.wakeups.poller = true;
    }

    /// The time up to which the poller has collected all completions. A timeout expires only if its
    /// deadline is not later than this time. `now` must have been read before the last
    /// [`Self::poll_links`].
    pub fn collected_until(&self, now: Instant) -> Instant {
        self.backlog.collected_until(now)
    }

    /// Does what the time calls for, and posts what can be posted. Returns when to call it again
    /// at the latest. `now` is as for [`Self::collected_until`].
    pub fn advance(&mut self, now: Instant) -> Option<Instant> {
        self.backlog.note_time(now);
        (self.closing.iter_mut()).for_each(|closing| closing.note_time(now));
        let passed = self.collected_until(now);
        if let Some(end) = self
            .check_close(passed)
            .or_else(|| self.tick_if_due(passed))
        {
            self.end(end);
        }
        self.post();
        let tick = self.needs_ticks().then(|| match self.next_tick {
            NextTick::At(due) if passed < due => due,
            _ => now + TICK,
        });
        self.next_tick = tick.map_or(NextTick::Never, NextTick::At);
        let close = self.closing.filter(|_| !self.is_over());
        tick.into_iter().chain(close.map(|c| c.deadline())).min()
    }

    fn tick_if_due(&mut self, passed: Instant) -> Option<End> {
        if !matches!(self.next_tick, NextTick::At(due) if passed >= due) {
            return None;
        }
        // DRBD may be waiting for the reply to a packet that it has corked, so a tick sends held data.
        self.hold = Hold::Never;
        let timeouts = self.config.timeouts;
        on_either!(self.live()?, s => s.tick(&timeouts))
    }

    /// A close is done when the peer has all that can be sent, or no longer acknowledges.
    fn check_close(&self, passed: Instant) -> Option<End> {
        let closing = self.closing.filter(|_| !self.is_over())?;
        let waiting = passed < closing.deadline()
            && self.streams.as_ref().is_some_and(
                |streams| on_either!(streams, s => !s.is_flushed() && s.lanes().is_moving(CLOSE_PATIENCE)),
            );
        (!waiting).then_some(End::Closed)
    }

    /// Sends what has been written, while the peer acknowledges it, and then disconnects.
    ///
    /// From now on none of DRBD's pages is posted, because DRBD may release them. Pages that have
    /// been posted are in use until there is an [`Self::outcome`].
    pub fn close(&mut self, now: Instant) {
        (self.closing, self.hold) = (Some(Closing::new(now)), Hold::Never);
        if let Some(streams) = self.live() {
            on_either!(streams, s => s.flush());
        }
        self.wakeups.poller = true;
    }

    /// Ends the session at once, because DRBD has given up a write. Half a packet cannot be taken
    /// back, so the stream is of no further use.
    pub fn abort(&mut self) {
        self.end(End::Failed);
    }

    /// Makes DRBD start over with fresh settings and sizes, unless that would break a connection.
    /// Returns whether DRBD will start over.
    pub fn restart_unless_joined(&mut self) -> bool {
        let restart = self.streams.is_none() || self.has_unverified_peer();
        if restart {
            self.abort();
        }
        restart
    }

    /// Ends the session and closes its lanes. An earlier reason is kept.
    fn end(&mut self, end: End) {
        self.end.get_or_insert(end);
        if let Some(streams) = &mut self.streams {
            on_either!(streams, s => s.lanes_mut().close_all(PathError::Closed));
        }
        (self.wakeups.poller, self.wakeups.writers) = (true, true);
    }
}
