// SPDX-License-Identifier: GPL-2.0-only

//! The model of a session's traffic. Readers read when they please, so they can stall for ever.

use crate::common::{
    c_flow::{CFlow, CSizes},
    net::{End, Fault, Landing, Net},
    node::{Engine, Load, Node},
};
use proto::{Fate, Flow, Framing, PerStream, Plan, Seq, Stream};
use stateright::{Model, Property};

/// The wrap comes after the second message.
const FIRST: Seq = Seq::new(u32::MAX - 1);

/// More grants than this in a row, with nothing from outside to cause them, are an endless exchange.
const MOST_GRANTS: u8 = 12;

/// Messages without contents.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blanks {
    /// Every message carries credits, and every data message holds blocks.
    large: bool,
    unwritten: PerStream<usize>,
    open: PerStream<bool>,
}

impl Load for Blanks {
    type Body = PerStream<u32>;

    fn is_open(&self, stream: Stream) -> bool {
        self.open[stream]
    }

    fn seal(&mut self, stream: Stream) {
        self.open[stream] = false;
    }

    fn release(&mut self, _: Stream) {}

    fn post(
        &self,
        stream: Stream,
        _: usize,
        piggyback: impl FnOnce() -> Self::Body,
    ) -> (Self::Body, bool) {
        let credits = self.large.then(piggyback).unwrap_or_default();
        (credits, self.large && stream == Stream::Data)
    }

    fn credits(&self, body: &Self::Body) -> PerStream<u32> {
        *body
    }
}

/// What a case is there to show, and so must come to pass in some order of events.
#[derive(Clone, Copy, Debug)]
pub enum Sight {
    Starved,
    SendQueueFull,
    Overtaking,
    Gathering,
    Duplicate,
    InDoubt,
}

#[derive(Clone, Copy)]
pub struct Traffic {
    pub plan: Plan,
    /// Side 1 runs the C transport with these sizes.
    pub c: Option<CSizes>,
    pub paths: usize,
    /// How many messages each side writes.
    pub writes: [PerStream<usize>; 2],
    /// How many times a lane is lost.
    pub losses: u8,
    /// A path that has lost its lane gets another.
    pub rejoin: bool,
    /// Start before the lanes have joined, instead of after their first grants.
    pub cold: bool,
    /// Sends complete the moment that they arrive, which leaves room for more messages.
    pub prompt: bool,
    pub sights: &'static [Sight],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Outcome {
    Open,
    Ended,
    InDoubt,
    Fault(Fault),
}

impl From<Result<Fate, Fault>> for Outcome {
    fn from(result: Result<Fate, Fault>) -> Self {
        match result {
            Ok(Fate::Continues) => Self::Open,
            Ok(Fate::Ended) => Self::Ended,
            Ok(Fate::InDoubt) => Self::InDoubt,
            Err(fault) => Self::Fault(fault),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    net: Net<8, Blanks>,
    losses: u8,
    rejoin: bool,
    /// Grants that have arrived since anything but a grant or a completion happened.
    grants: u8,
    duplicate: bool,
    outcome: Outcome,
}

/// The first field is a side, and the second a stream or a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Write(usize, Stream),
    Read(usize, Stream),
    Join(usize, usize),
    Arrive(usize, usize),
    Complete(usize, usize),
    Retire(usize, usize),
    Remove(usize, usize),
}

impl State {
    fn is_whole(&self, path: usize) -> bool {
        (0..2).all(|side| matches!(self.net.end(side, path), End::Absent | End::Open(_)))
    }

    /// All that can happen next, other than the loss of a lane.
    fn pending(&self) -> Vec<Action> {
        let mut actions = Vec::new();
        let may_join = self.rejoin || self.losses == 0;
        for (side, node) in self.net.nodes.iter().enumerate() {
            for path in 0..self.net.paths.len() {
                let (end, whole) = (self.net.end(side, path), self.is_whole(path));
                let options = [
                    (
                        Action::Join(side, path),
                        whole && may_join && end == End::Absent,
                    ),
                    (Action::Arrive(side, path), self.net.can_arrive(side, path)),
                    (
                        Action::Complete(side, path),
                        self.net.can_complete(side, path),
                    ),
                    (Action::Remove(side, path), !whole && end.lane().is_some()),
                ];
                actions.extend(options.iter().filter(|o| o.1).map(|o| o.0));
            }
            for stream in Stream::BOTH {
                let room = !node.load.open[stream] || node.has_room(stream);
                if node.load.unwritten[stream] > 0 && room {
                    actions.push(Action::Write(side, stream));
                }
                if node.is_ready(stream) {
                    actions.push(Action::Read(side, stream));
                }
            }
        }
        actions
    }

    fn apply(&mut self, action: Action) -> Result<Fate, Fault> {
        let grants = std::mem::take(&mut self.grants);
        match action {
            Action::Write(side, stream) => {
                let node = &mut self.net.nodes[side];
                if node.load.open[stream] {
                    node.seal(stream);
                }
                node.load.unwritten[stream] -= 1;
                node.load.open[stream] = true;
                self.net.pump(side)?;
            }
            Action::Read(side, stream) => _ = self.net.read(side, stream)?,
            Action::Join(side, path) => self.net.join(side, path)?,
            Action::Arrive(side, path) => match self.net.arrive(side, path)? {
                Landing::Grant => self.grants = grants + 1,
                Landing::Probe => self.grants = grants,
                Landing::Duplicate => self.duplicate = true,
                Landing::Fresh => {}
            },
            Action::Complete(side, path) => {
                self.grants = grants;
                self.net.complete(side, path)?;
            }
            Action::Retire(side, path) => {
                self.losses += 1;
                self.net.retire(side, path)?;
            }
            Action::Remove(side, path) => return self.net.remove(side, path),
        }
        Ok(Fate::Continues)
    }

    /// Carries out the pending actions that are `wanted`, until there are none.
    fn run(&mut self, wanted: impl Fn(&Action) -> bool) {
        while self.is_live() {
            match self.pending().into_iter().find(&wanted) {
                Some(action) => self.outcome = self.apply(action).into(),
                None => break,
            }
        }
    }

    fn is_live(&self) -> bool {
        self.outcome == Outcome::Open && self.grants <= MOST_GRANTS
    }

    fn shows(&self, sight: Sight) -> bool {
        self.net
            .nodes
            .iter()
            .any(|node| match (&node.engine, sight) {
                (Engine::C(_), _) => false,
                (Engine::Ours(_, flow), Sight::Starved) => flow.is_starved(0),
                (Engine::Ours(plan, flow), Sight::SendQueueFull) => {
                    flow.queued(0) == plan.send_queue
                }
                (Engine::Ours(_, flow), Sight::Gathering) => {
                    node.load.open.data && flow.is_hungry(Stream::Data)
                }
                (_, Sight::Overtaking) => {
                    !node.inboxes.data.is_empty() && !node.is_ready(Stream::Data)
                }
                (_, Sight::Duplicate) => self.duplicate,
                (_, Sight::InDoubt) => self.outcome == Outcome::InDoubt,
            })
    }
}

impl Traffic {
    fn has_delivered(&self, state: &State, stream: Stream) -> bool {
        (0..2).all(|side| {
            state.net.nodes[1 - side].next[stream] == FIRST.plus(self.writes[side][stream])
        })
    }

    fn is_done(&self, state: &State) -> bool {
        Stream::BOTH.iter().all(|&s| self.has_delivered(state, s))
    }
}

impl Model for Traffic {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let nodes = [0, 1].map(|side| {
            let engine = match self.c.filter(|_| side == 1) {
                Some(sizes) => Engine::C(CFlow::new(sizes, FIRST)),
                None => Engine::Ours(self.plan, Flow::new(self.plan, FIRST)),
            };
            let load = Blanks {
                large: self.plan.framing != Framing::Plain,
                unwritten: self.writes[side],
                open: PerStream::default(),
            };
            Node::new(engine, load, FIRST)
        });
        let mut state = State {
            net: Net::new(nodes, self.paths),
            losses: 0,
            rejoin: self.rejoin,
            grants: 0,
            duplicate: false,
            outcome: Outcome::Open,
        };
        state.run(|action| !self.cold && !matches!(action, Action::Write(..)));
        vec![state]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        if !state.is_live() {
            return;
        }
        actions.extend(state.pending());
        for path in (0..self.paths).filter(|&p| state.losses < self.losses && state.is_whole(p)) {
            let open = (0..2).filter(|&side| state.net.end(side, path) != End::Absent);
            actions.extend(open.map(|side| Action::Retire(side, path)));
        }
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut state = state.clone();
        state.outcome = state.apply(action).into();
        if self.prompt {
            state.run(|action| matches!(action, Action::Complete(..)));
        }
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let mut properties = vec![
            Property::<Self>::always(
                "each message has a buffer and a send slot, and is read once and in order",
                |_, state| !matches!(state.outcome, Outcome::Fault(_)),
            ),
            Property::<Self>::always("grants do not feed on each other", |_, state| {
                state.grants <= MOST_GRANTS
            }),
            Property::<Self>::always(
                "nothing is left undelivered, even without ticks",
                |model, state| {
                    !state.is_live() || model.is_done(state) || !state.pending().is_empty()
                },
            ),
            Property::<Self>::sometimes(
                "all is delivered in spite of all losses",
                |model, state| {
                    model.is_done(state)
                        && state.losses == model.losses
                        && state.pending().is_empty()
                },
            ),
        ];
        if self.c.is_none() {
            properties.extend([
                Property::<Self>::always(
                    "a transient loss does not end the session",
                    |_, state| !matches!(state.outcome, Outcome::Ended | Outcome::InDoubt),
                ),
                Property::<Self>::always(
                    "a stalled data reader does not hold up control",
                    |model, state| {
                        let stalled =
                            |action: &Action| matches!(action, Action::Read(_, Stream::Data));
                        model.has_delivered(state, Stream::Control)
                            || !state.pending().iter().all(stalled)
                    },
                ),
            ]);
        }
        macro_rules! sights {
            ($sight:expr, $($name:ident)*) => {
                match $sight {
                    $(Sight::$name => Property::<Self>::sometimes(stringify!($name), |_, state| {
                        state.shows(Sight::$name)
                    }),)*
                }
            };
        }
        let sights = self.sights.iter();
        properties.extend(sights.map(
            |sight| sights!(sight, Starved SendQueueFull Gathering Overtaking Duplicate InDoubt),
        ));
        properties
    }
}
