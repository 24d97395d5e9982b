// SPDX-License-Identifier: GPL-2.0-only

//! The model of how two nodes get a lane on each path.
//!
//! A lost message of the connection manager is one that the checker does not deliver before the
//! attempt times out. It may still be delivered afterwards.

use crate::{
    check,
    setup_node::{Attempt, Id, Node},
};
use proto::{Due, Greeting};
use stateright::{Model, Property};
use std::collections::BTreeMap;

/// How far a connection has got, with the greeting of its latest message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Requested(Option<Greeting>),
    Rejected(Option<Greeting>),
    Accepted(Option<Greeting>),
    /// The dialler's connection manager has the reply. Each node is yet to look.
    Confirmed(Option<Greeting>),
}

struct Setup {
    /// Side 1 runs the C transport.
    c: bool,
    paths: usize,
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
    dials: [u8; 2],
    mishaps: u8,
}

/// Two numbers are a side and a path.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Answer(Id),
    Confirm(Id),
    /// The connector takes its attempt as far as the events so far allow.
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
        (0..self.nodes[0].attempts.len()).flat_map(|path| [(0, path), (1, path)])
    }

    fn can_advance(&self, side: usize, path: usize) -> bool {
        let stage = |id| self.connections[&id].1;
        let abandoned = |id| !self.nodes[1 - side].holds(id);
        match self.nodes[side].attempts[path] {
            None => false,
            Some(Attempt::Resolving) => true,
            Some(Attempt::Calling(id) | Attempt::Answering(id, _)) => match stage(id) {
                Stage::Requested(_) => false,
                Stage::Accepted(_) => id.0 != side && abandoned(id),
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
                Stage::Accepted(_) if self.nodes[id.0].holds(id) => {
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
            if lanes.any(|lane| lane.superseded || !self.nodes[1 - side].holds(lane.id)) {
                actions.push(Action::Notice(side, path));
            }
        }
        actions
    }

    fn advance(&mut self, side: usize, path: usize) {
        let node = &mut self.nodes[side];
        match node.attempts[path].unwrap() {
            Attempt::Resolving => {
                let id = (0..)
                    .map(|n| (side, n))
                    .find(|id| !self.connections.contains_key(id))
                    .unwrap();
                let request = Stage::Requested(node.call(path, id));
                self.connections.insert(id, (path, request));
            }
            Attempt::Calling(id) => match self.connections[&id].1 {
                Stage::Confirmed(theirs) => node.join(path, id, theirs, true),
                Stage::Rejected(theirs) => node.rejected(path, theirs),
                stage => unreachable!("{stage:?}"),
            },
            Attempt::Answering(id, theirs) => match self.connections[&id].1 {
                Stage::Confirmed(_) => node.join(path, id, theirs, false),
                _ => node.fail(path),
            },
        }
    }

    fn apply(&mut self, action: Action) {
        let failover = self.nodes[1].identity.is_some();
        match action {
            Action::Answer(id) | Action::Confirm(id) => {
                let (path, stage) = self.connections.get_mut(&id).unwrap();
                *stage = match *stage {
                    Stage::Requested(theirs) => (self.nodes[1 - id.0].answer(*path, id, theirs))
                        .map_or_else(Stage::Rejected, Stage::Accepted),
                    Stage::Accepted(reply) => Stage::Confirmed(reply),
                    stage => unreachable!("{stage:?}"),
                };
            }
            Action::Advance(side, path) => self.advance(side, path),
            Action::Notice(side, path) => {
                let transient = self.nodes[side].lanes_on(path).any(|lane| lane.superseded);
                self.nodes[side].lose(path, failover && transient);
            }
            Action::Dial(side, path) => {
                self.dials[side] += 1;
                self.nodes[side].dial(path);
            }
            Action::TimeOut(side, path) => self.nodes[side].fail(path),
            Action::Silence(side, path) => self.nodes[side].lose(path, failover),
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

    /// On how many paths both nodes have the same connection as their lane.
    fn pairs(&self) -> usize {
        let [ours, theirs] = self.nodes.each_ref().map(|node| &node.lanes);
        ours.iter()
            .filter(|a| theirs.iter().any(|b| a.id == b.id))
            .count()
    }

    /// Whether all paths come up if nothing more goes wrong, and the nodes take turns to dial.
    fn recovers(&self) -> bool {
        let (mut state, paths) = (self.clone(), self.nodes[0].attempts.len());
        for (side, path) in self.places().collect::<Vec<_>>().repeat(3) {
            while let Some(&action) = state.pending().first() {
                state.apply(action);
            }
            if state.pairs() == paths {
                return state.connections.len() == paths;
            }
            if state.nodes[side].due(path) == Due::Dial {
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
            dials: [0; 2],
            mishaps: 0,
        }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        actions.extend(state.pending());
        let unlucky = state.mishaps < self.mishaps;
        for (side, path) in state.places() {
            actions.extend(match state.nodes[side].due(path) {
                Due::Dial => {
                    (state.dials[side] < self.dials[side]).then_some(Action::Dial(side, path))
                }
                Due::GiveUp => unlucky.then_some(Action::TimeOut(side, path)),
                Due::Wait(_) => unlucky.then_some(Action::Silence(side, path)),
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
                let calling = |node: &Node| matches!(node.attempts[0], Some(Attempt::Calling(_)));
                state.nodes.iter().all(calling)
            }),
            P::sometimes("a request is rejected", |_, state| {
                state
                    .connections
                    .values()
                    .any(|(_, stage)| matches!(stage, Stage::Rejected(_)))
            }),
            P::sometimes("a lane is superseded", |_, state| {
                state.nodes[0].lanes.iter().any(|lane| lane.superseded)
            }),
            P::sometimes("all paths are up in a new session", |model, state| {
                state.pairs() == model.paths && state.nodes[1].session > 2
            }),
        ];
        // With several paths the C transport's own rule can give two resolvers, or none.
        if !self.c || self.paths == 1 {
            properties.push(P::always(
                "exactly one node resolves conflicts",
                |_, state| state.pairs() == 0 || state.nodes[0].resolver != state.nodes[1].resolver,
            ));
        }
        if self.paths == 1 {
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

#[test]
fn one_path_gets_one_lane() {
    check(
        "setup_one_path",
        Setup {
            c: false,
            paths: 1,
            dials: [2, 2],
            mishaps: 2,
        },
    );
}

#[test]
fn two_paths_agree_on_the_resolver() {
    check(
        "setup_two_paths",
        Setup {
            c: false,
            paths: 2,
            dials: [1, 2],
            mishaps: 1,
        },
    );
}

#[test]
fn one_path_to_c_gets_one_lane() {
    check(
        "setup_one_path_to_c",
        Setup {
            c: true,
            paths: 1,
            dials: [2, 2],
            mishaps: 2,
        },
    );
}

#[test]
fn two_paths_to_c_get_one_lane_each() {
    check(
        "setup_two_paths_to_c",
        Setup {
            c: true,
            paths: 2,
            dials: [1, 2],
            mishaps: 1,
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
                paths: 2,
                dials: [2, 2],
                mishaps: 1,
            },
        );
    }
}
