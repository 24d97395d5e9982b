// SPDX-License-Identifier: GPL-2.0-only

//! A session: one DRBD connection, from a connect to the next close.
//!
//! It has four callers, which take turns: in the module, under the spinlock of `SharedSession`:
//!
//! | Caller | Methods |
//! |---|---|
//! | DRBD's senders | [`Session::write`], [`Session::hint`], [`Session::close`] |
//! | DRBD's receiver, through a [`Reader`](crate::Reader) | [`Session::take`], [`Session::recycle`] |
//! | the poller | [`Session::poll_links`], `take` and `recycle` for control, then [`Session::advance`] |
//! | each path's [`Dialler`](crate::Dialler) | those of `setup` |
//!
//! After any call, [`Session::take_wakeups`] tells which of the others has something to do.

mod backlog;
mod closing;
mod health;
pub(crate) mod incoming;
pub(crate) mod lane;
mod lanes;
pub(crate) mod reader;
mod ring;
mod send_queue;
pub(crate) mod setup;
mod streams;
mod v1;
mod v2;

use crate::{
    config::{
        sizes::MAX_LANES,
        timeouts::{
            Timeouts,
            CLOSE_PATIENCE,
            TICK, //
        },
        Config, //
    },
    driver::{
        Driver,
        Payload, //
    },
    error::{
        Errno,
        PathError,
        Violation, //
    },
    identity::{
        Identity,
        Terms, //
    },
    stream::Stream,
    time::Instant, //
};
use backlog::Backlog;
use closing::Closing;
use incoming::Incoming;
use lane::{
    LaneId,
    LaneStatus, //
};
use streams::{
    on_either,
    AnyStreams,
    Streams, //
};

/// Why a session has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// DRBD has closed it.
    Closed,
    /// The peer has.
    ByPeer,
    /// It could not go on.
    Failed,
}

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

/// How far a write has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// To its end.
    All,
    /// As far as one turn goes, so that acknowledgements are not kept waiting. It can go on at once.
    Turn,
    /// As far as there is room. It can go on when writers are woken.
    Blocked,
}

/// Why a write has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteError {
    /// The session is closing or has ended, or has never had a lane.
    NotConnected,
    /// The driver has failed.
    Driver(Errno),
}

/// Who has something to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wakeups {
    /// [`Session::advance`] has to be called.
    pub poller: bool,
    /// The session has become connected, or there is data to read.
    pub reader: bool,
    /// There is room to write, or the session has ended.
    pub writers: bool,
}

/// How full the data stream's buffers are, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    /// Received, and not yet taken.
    pub unread: usize,
    /// Written, and not yet known to have reached the peer.
    pub unacknowledged: usize,
    /// How much could be unacknowledged.
    pub capacity: usize,
}

/// When the next tick is. An idle session has none, and so never wakes a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum NextTick {
    Never,
    /// The poller has been woken to set it.
    Requested,
    At(Instant),
}

/// One DRBD connection, from a connect to the next close. It owns its lanes and all their buffers.
#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub struct Session<D: Driver> {
    config: Config,
    identity: Identity,
    streams: Option<AnyStreams<D>>,
    last_lane: LaneId,
    /// The peer has sent a valid message.
    heard_peer: bool,
    /// DRBD has said that more data will follow, until it says otherwise.
    corked: bool,
    /// Data that does not fill a message waits for DRBD's next write.
    held: bool,
    /// At the last push, some of DRBD's pages were unposted. The sender then waits for as long as the
    /// peer acknowledges, and so has to hear of each acknowledgement.
    pushing: bool,
    /// DRBD is closing the session, and waits for the peer to get what was written.
    closing: Option<Closing>,
    end: Option<End>,
    backlog: Backlog,
    next_tick: NextTick,
    wakeups: Wakeups,
}

impl<D: Driver> Session<D> {
    /// Starts a session without lanes, whose number is `random`.
    pub fn new(config: Config, random: u64) -> Self {
        Self {
            config,
            identity: Identity::new(random, config.sizes.offer()),
            streams: None,
            last_lane: LaneId::default(),
            heard_peer: false,
            corked: false,
            held: false,
            pushing: false,
            closing: None,
            end: None,
            backlog: Backlog::Empty,
            next_tick: NextTick::Never,
            wakeups: Wakeups::default(),
        }
    }

    /// What it works with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Follows a change of DRBD's timeouts. Waits that are counted in ticks feel that at once, and
    /// an attempt with its next phase. A queue pair keeps the [`Timeouts::packet`] that it was made with.
    pub fn set_timeouts(&mut self, timeouts: Timeouts) {
        self.config.timeouts = timeouts;
    }

    /// What the first lane has settled.
    pub fn terms(&self) -> Option<Terms> {
        self.identity.terms()
    }

    /// Those terms, once the peer has sent a valid message. Only then are they final.
    pub fn final_terms(&self) -> Option<Terms> {
        self.terms().filter(|_| self.heard_peer)
    }

    /// Whether the peer has sent a valid message, and the session has not ended. It may be without
    /// a lane for the moment.
    pub fn is_connected(&self) -> bool {
        self.heard_peer && !self.is_over()
    }

    /// Whether it has ended. What had been sent to it may still be arriving.
    pub fn is_over(&self) -> bool {
        self.end.is_some()
    }

    /// How it has ended, once all queue pairs have stopped, and so nothing more can arrive.
    pub fn outcome(&self) -> Option<End> {
        self.end.filter(|_| self.lanes().next().is_none())
    }

    /// Its lanes, including those that are closing.
    pub fn lanes(&self) -> impl Iterator<Item = LaneStatus<'_, D>> {
        (0..MAX_LANES).filter_map(
            |index| on_either!(self.streams.as_ref()?, s => Some(s.lanes().get(index)?.status())),
        )
    }

    /// The links of its lanes, through which a test plays the device.
    #[cfg(not(MODULE))]
    pub fn links_mut(&mut self) -> impl Iterator<Item = &mut D::Link> {
        let (v1, v2) = match &mut self.streams {
            Some(AnyStreams::V1(streams)) => (Some(streams.lanes_mut().all_mut()), None),
            Some(AnyStreams::V2(streams)) => (None, Some(streams.lanes_mut().all_mut())),
            None => (None, None),
        };
        let v1 = v1.into_iter().flatten().map(|lane| &mut lane.link);
        v1.chain(v2.into_iter().flatten().map(|lane| &mut lane.link))
    }

    /// How full the data stream's buffers are.
    pub fn occupancy(&self) -> Occupancy {
        (self.streams.as_ref()).map_or_else(
            Occupancy::default,
            |any| on_either!(any, s => s.occupancy()),
        )
    }

    /// Who has got something to do since this was last called.
    pub fn take_wakeups(&mut self) -> Wakeups {
        core::mem::take(&mut self.wakeups)
    }

    /// The streams of a session that has had a lane, and has not ended.
    fn live(&mut self) -> Option<&mut AnyStreams<D>> {
        self.streams.as_mut().filter(|_| self.end.is_none())
    }

    /// Takes the start of `payload`, or all of it. `more` says that another write follows at once.
    pub fn write(
        &mut self,
        stream: Stream,
        payload: &mut impl Payload<D>,
        more: bool,
    ) -> Result<Written, WriteError> {
        let open = self.closing.is_none();
        let streams = (self.live().filter(|_| open)).ok_or(WriteError::NotConnected)?;
        let written =
            on_either!(streams, s => s.write(stream, payload)).map_err(WriteError::Driver)?;
        if stream == Stream::Data {
            self.held = match written {
                Written::All => more || self.corked,
                Written::Turn => true,
                // A writer that has to wait for room must not hold back what would make that room.
                Written::Blocked => false,
            };
        }
        self.transmit();
        Ok(written)
    }

    /// Takes a hint about the data stream. DRBD batches control packets by itself.
    pub fn hint(&mut self, hint: Hint) {
        match hint {
            Hint::Cork => return self.corked = self.live().is_some(),
            Hint::Uncork => (self.corked, self.held) = (false, false),
            Hint::Push => self.held = false,
        }
        self.transmit();
        self.pushing = hint == Hint::Push && self.has_unposted_pages();
    }

    /// Whether a close would now cut the data stream short, because some of DRBD's pages are
    /// waiting to be posted.
    pub fn has_unposted_pages(&self) -> bool {
        let streams = self.streams.as_ref().filter(|_| !self.is_over());
        streams.is_some_and(|any| on_either!(any, s => s.has_unposted_pages()))
    }

    /// Takes the stream's next message, if it has arrived. This also works after the end.
    pub fn take(&mut self, stream: Stream) -> Option<Incoming<D>> {
        on_either!(self.streams.as_mut()?, s => s.take(stream))
    }

    /// Takes back a message that has been read, so that the peer can have its credit again.
    ///
    /// Credits for control wait for [`Self::advance`], so that those of one pass share a grant.
    pub fn recycle(&mut self, message: Incoming<D>) {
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
    pub fn refuse(&mut self, message: &Incoming<D>, violation: Violation) {
        if let Some(streams) = self.live() {
            on_either!(streams, s => s.lanes_mut().blame(&message.buffer, violation.into()));
        }
        self.end(End::Failed);
    }

    /// Posts what can be posted, and tells whether that leaves anything to watch.
    fn post(&mut self) -> bool {
        let held = self.held;
        let Some(streams) = self.live() else {
            return false;
        };
        let (more, idle) = on_either!(streams, s => (s.transmit(held), s.is_idle()));
        self.wakeups.poller |= more;
        !idle
    }

    /// The same, and starts the ticks if need be.
    fn transmit(&mut self) {
        if self.post() && self.next_tick == NextTick::Never {
            (self.next_tick, self.wakeups.poller) = (NextTick::Requested, true);
        }
    }

    /// Collects a batch of completions from each link, and tells whether there may be more.
    ///
    /// This posts nothing, so that the [`Self::advance`] which must follow can do it all at once.
    pub fn poll_links(&mut self) -> bool {
        let Some(streams) = &mut self.streams else {
            return false;
        };
        let pass = on_either!(streams, s => s.poll_links(&self.config));
        if !self.heard_peer {
            let dialled = on_either!(streams, s => {
                (s.lanes().all().find(|lane| lane.is_understood())).map(|lane| lane.dialled)
            });
            if let Some(dialled) = dialled {
                self.identity.confirm(dialled);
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
            Some(_) if self.is_tentative() => self.forget_tentative_peer(),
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

    /// The latest deadline that may count as passed: all that had arrived by then has been collected.
    /// `now` must have been read before the last [`Self::poll_links`].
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
        let tick = self.post().then(|| match self.next_tick {
            NextTick::At(due) if passed < due => due,
            _ => now + TICK,
        });
        self.next_tick = tick.map_or(NextTick::Never, NextTick::At);
        let close = self.closing.filter(|_| !self.is_over());
        tick.into_iter().chain(close.map(|c| c.deadline())).min()
    }

    fn tick_if_due(&mut self, passed: Instant) -> Option<End> {
        matches!(self.next_tick, NextTick::At(due) if passed >= due).then_some(())?;
        // Should DRBD wait for an answer while it is corked, this is what gets the question out.
        self.held = false;
        let timeouts = self.config.timeouts;
        on_either!(self.live()?, s => s.tick(&timeouts))
    }

    /// A close is done when the peer has all that can be sent, or no longer acknowledges.
    fn check_close(&self, passed: Instant) -> Option<End> {
        let closing = self.closing.filter(|_| !self.is_over())?;
        let waiting = passed < closing.deadline()
            && self.streams.as_ref().is_some_and(
                |any| on_either!(any, s => !s.is_flushed() && s.lanes().is_moving(CLOSE_PATIENCE)),
            );
        (!waiting).then_some(End::Closed)
    }

    /// Sends what has been written, while the peer acknowledges it, and then disconnects.
    ///
    /// From now on none of DRBD's pages is posted, because DRBD may release them. Those that have
    /// been posted are in use until there is an [`Self::outcome`].
    pub fn close(&mut self, now: Instant) {
        (self.closing, self.held) = (Some(Closing::new(now)), false);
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

    /// Has DRBD start over with fresh settings and sizes, unless that would break a connection.
    /// Returns whether it will.
    pub fn restart_unless_joined(&mut self) -> bool {
        let restart = self.streams.is_none() || self.is_tentative();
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
