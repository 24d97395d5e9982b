// SPDX-License-Identifier: GPL-2.0-only

//! The model of how two nodes get a lane on each path.
//!
//! A lost message of the connection manager is one that the checker does not deliver before the
//! attempt times out. It may still be delivered afterwards.

use crate::{
    check,
    common::manager::Id,
    setup_node::{Attempt, Node, Step},
};
use proto::{Greeting, Mtus, PathError, Refusal, RETRIES_EXCEEDED};
use stateright::{Model, Property};
use std::collections::BTreeMap;

/// How far a connection has got, with the greeting of its latest message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Requested(Option<Greeting>),
    Rejected(Option<Greeting>),
    Accepted(Option<Greeting>),
    /// The caller's connection manager has the reply. Each node is yet to look.
    Confirmed(Option<Greeting>),
}

/// The side that has dialled a connection.
fn caller(id: Id) -> usize {
    id % 2
}

struct Setup {
    /// Side 1 runs the C transport.
    c: bool,
    paths: usize,
    mtus: [usize; 2],
    /// The most dials of each side.
    dials: [u8; 2],
    /// The most timeouts, lost lanes and new sessions.
    mishaps: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct State {
    nodes: [Node; 2],
    /// The path and the stage of each connection that can still have an effect.
    connections: BTreeMap<Id, (usize, Stage)>,
    mtus: [usize; 2],
    dials: [u8; 2],
    mishaps: u8,
}

/// Two numbers are a side and a path.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Answer(Id),
    Confirm(Id),
    /// The dialler takes its attempt as far as the events so far allow.
    Advance(usize, usize),
    /// The node sees that the lane has been closed, at either end.
    Notice(usize, usize),
    Dial(usize, usize),
    TimeOut(usize, usize),
    Silence(usize, usize),
    Restart(usize),
}

impl State {
    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.nodes[0].paths).flat_map(|path| [(0, path), (1, path)])
    }

    fn can_advance(&self, side: usize, path: usize) -> bool {
        let stage = |id| self.connections[&id].1;
        let abandoned = |id| !self.nodes[1 - side].holds(id);
        match self.nodes[side].attempt(path) {
            None => false,
            Some(Attempt::Resolving) => true,
            Some(Attempt::Calling(id) | Attempt::Answering(id)) => match stage(id) {
                Stage::Requested(_) => false,
                Stage::Accepted(_) => caller(id) != side && abandoned(id),
                Stage::Rejected(_) | Stage::Confirmed(_) => true,
            },
        }
    }

    /// What happens by itself, without another dial.
    fn pending(&self) -> Vec<Action> {
        let mut actions = Vec::new();
        for (&id, (_, stage)) in &self.connections {
            match stage {
                Stage::Requested(_) => actions.push(Action::Answer(id)),
                Stage::Accepted(_) if self.nodes[caller(id)].holds(id) => {
                    actions.push(Action::Confirm(id))
                }
                _ => {}
            }
        }
        for (side, path) in self.places() {
            if self.can_advance(side, path) {
                actions.push(Action::Advance(side, path));
            }
            let mut lanes = self.nodes[side].lanes_on(path);
            if lanes.any(|lane| lane.closed || !self.nodes[1 - side].holds(lane.id)) {
                actions.push(Action::Notice(side, path));
            }
        }
        actions
    }

    fn advance(&mut self, side: usize, path: usize) {
        let node = &mut self.nodes[side];
        match node.attempt(path).unwrap() {
            Attempt::Resolving => {
                let mut ids = (side..).step_by(2);
                let id = ids.find(|id| !self.connections.contains_key(id)).unwrap();
                let request = Stage::Requested(node.advance(path, Step::Routed(id)));
                self.connections.insert(id, (path, request));
            }
            Attempt::Calling(id) | Attempt::Answering(id) => {
                let step = match self.connections[&id].1 {
                    Stage::Confirmed(reply) => Step::Established(reply),
                    Stage::Rejected(reject) => Step::Rejected(reject),
                    // The caller has withdrawn the request that this node has accepted.
                    _ => Step::Rejected(None),
                };
                node.advance(path, step);
            }
        }
    }

    fn apply(&mut self, action: Action) {
        match action {
            Action::Answer(id) | Action::Confirm(id) => {
                let (path, stage) = self.connections.get_mut(&id).unwrap();
                let side = 1 - caller(id);
                let mtus = Mtus {
                    theirs: Some(self.mtus[1 - side]),
                    ours: self.mtus[side],
                };
                *stage = match *stage {
                    Stage::Requested(theirs) => (self.nodes[side].answer(*path, id, theirs, mtus))
                        .map_or_else(Stage::Rejected, Stage::Accepted),
                    Stage::Accepted(reply) => Stage::Confirmed(reply),
                    stage => unreachable!("{stage:?}"),
                };
            }
            Action::Advance(side, path) => self.advance(side, path),
            Action::Notice(side, path) => self.nodes[side].lose(path, PathError::Disconnected),
            Action::Dial(side, path) => {
                self.dials[side] += 1;
                self.nodes[side].expire(path);
            }
            Action::TimeOut(side, path) => self.nodes[side].expire(path),
            Action::Silence(side, path) => {
                self.nodes[side].lose(path, PathError::Completion(RETRIES_EXCEEDED))
            }
            Action::Restart(side) => self.nodes[side].restart(),
        }
        let mishap = matches!(
            action,
            Action::TimeOut(..) | Action::Silence(..) | Action::Restart(_)
        );
        self.mishaps += u8::from(mishap);
        self.connections.retain(|&id, (_, stage)| {
            matches!(stage, Stage::Requested(_)) || self.nodes.iter().any(|node| node.holds(id))
        });
    }

    fn is_refused(&self, refusal: Refusal) -> bool {
        let is_it = |stage| matches!(stage, Stage::Rejected(Some(g)) if g.refusal == Some(refusal));
        self.connections.values().any(|&(_, stage)| is_it(stage))
    }

    /// On how many paths both nodes have the same connection as their lane.
    fn pairs(&self) -> usize {
        let [ours, theirs] = self.nodes.each_ref().map(Node::lanes);
        ours.iter()
            .filter(|a| theirs.iter().any(|b| a.id == b.id))
            .count()
    }

    /// Whether all paths come up if nothing more goes wrong, and the nodes take turns to dial.
    fn recovers(&self) -> bool {
        let (mut state, paths) = (self.clone(), self.nodes[0].paths);
        for (side, path) in self.places().collect::<Vec<_>>().repeat(3) {
            while let Some(&action) = state.pending().first() {
                state.apply(action);
            }
            if state.pairs() == paths {
                return state.connections.len() == paths;
            }
            // A request with too large an MTU is refused for that, so its node does not learn that
            // the peer has a new session. It waits without a lane until DRBD's ping times out.
            let node = &state.nodes[side];
            if self.mtus[side] > self.mtus[1 - side]
                && node.resolver().is_some()
                && node.is_idle(path)
            {
                state.apply(Action::Restart(side));
            }
            if state.nodes[side].is_idle(path) {
                state.apply(Action::Dial(side, path));
            }
        }
        false
    }
}

impl Model for Setup {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![State {
            nodes: [
                Node::new(true, 1, self.paths),
                Node::new(!self.c, 2, self.paths),
            ],
            connections: BTreeMap::new(),
            mtus: self.mtus,
            dials: [0; 2],
            mishaps: 0,
        }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        actions.extend(state.pending());
        let unlucky = state.mishaps < self.mishaps;
        for (side, path) in state.places() {
            let node = &state.nodes[side];
            actions.extend(match node.attempt(path) {
                None if node.is_idle(path) => {
                    (state.dials[side] < self.dials[side]).then_some(Action::Dial(side, path))
                }
                None => unlucky.then_some(Action::Silence(side, path)),
                Some(_) => unlucky.then_some(Action::TimeOut(side, path)),
            });
        }
        if unlucky {
            actions.extend([0, 1].map(Action::Restart));
        }
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut state = state.clone();
        state.apply(action);
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        type P = Property<Setup>;
        let mut properties = vec![
            P::always("a path has at most one lane", |_, state| {
                state
                    .places()
                    .all(|(side, path)| state.nodes[side].lanes_on(path).count() <= 1)
            }),
            P::always("every attempt is released or has a deadline", |_, state| {
                state
                    .places()
                    .all(|(side, path)| state.nodes[side].is_accounted_for(path))
            }),
            P::always(
                "all paths can still come up, with no connection left over",
                |_, state| state.recovers(),
            ),
            P::sometimes("requests cross", |_, state| {
                let calling = |node: &Node| matches!(node.attempt(0), Some(Attempt::Calling(_)));
                state.nodes.iter().all(calling)
            }),
            P::sometimes("a request is rejected", |_, state| {
                state
                    .connections
                    .values()
                    .any(|(_, stage)| matches!(stage, Stage::Rejected(_)))
            }),
            P::sometimes("a lane is superseded", |_, state| {
                state.nodes[0].lanes().iter().any(|lane| lane.closed)
            }),
            P::sometimes("all paths are up in a new session", |model, state| {
                state.pairs() == model.paths && state.nodes[1].session > 2
            }),
        ];
        // With several paths the C transport's own rule can give two resolvers, or none.
        if !self.c || self.paths == 1 {
            properties.push(P::always(
                "exactly one node resolves conflicts",
                |_, state| {
                    state.pairs() == 0 || state.nodes[0].resolver() != state.nodes[1].resolver()
                },
            ));
        }
        if !self.c {
            properties.push(P::sometimes("a stale session is refused", |_, state| {
                state.is_refused(Refusal::Stale)
            }));
        }
        if self.mtus[0] != self.mtus[1] {
            properties.extend([
                P::sometimes("an MTU is refused", |_, state| {
                    state.is_refused(Refusal::Mtu)
                }),
                P::always(
                    "only the node with the smaller MTU makes lanes",
                    |model, state| {
                        let mut lanes = state.nodes.iter().flat_map(Node::lanes);
                        lanes.all(|lane| {
                            model.mtus[caller(lane.id)] < model.mtus[1 - caller(lane.id)]
                        })
                    },
                ),
            ]);
        } else if self.paths == 1 {
            properties.push(P::always(
                "without a mishap, the first dials make a lane",
                |_, state| {
                    let settled = state.dials != [0; 2] && state.pending().is_empty();
                    let first = state.mishaps == 0 && state.dials.iter().all(|&dials| dials <= 1);
                    !(settled && first) || state.pairs() == 1
                },
            ));
        }
        properties
    }
}

const ONE_PATH: Setup = Setup {
    c: false,
    paths: 1,
    mtus: [1024; 2],
    dials: [2, 2],
    mishaps: 2,
};

const TWO_PATHS: Setup = Setup {
    paths: 2,
    dials: [1, 2],
    mishaps: 1,
    ..ONE_PATH
};

#[test]
fn one_path_gets_one_lane() {
    check("setup_one_path", ONE_PATH);
}

#[test]
fn two_paths_agree_on_the_resolver() {
    check("setup_two_paths", TWO_PATHS);
}

#[test]
fn one_path_to_c_gets_one_lane() {
    check(
        "setup_one_path_to_c",
        Setup {
            c: true,
            ..ONE_PATH
        },
    );
}

#[test]
fn two_paths_to_c_get_one_lane_each() {
    check(
        "setup_two_paths_to_c",
        Setup {
            c: true,
            ..TWO_PATHS
        },
    );
}

#[test]
fn the_smaller_mtu_wins_whichever_session_is_higher() {
    check(
        "setup_unequal_mtus",
        Setup {
            mtus: [1024, 4096],
            ..ONE_PATH
        },
    );
}

#[test]
#[ignore = "long"]
fn both_nodes_dial_both_paths() {
    for (name, c) in [("long_setup", false), ("long_setup_to_c", true)] {
        check(
            name,
            Setup {
                c,
                dials: [2, 2],
                ..TWO_PATHS
            },
        );
    }
}
