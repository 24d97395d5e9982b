// SPDX-License-Identifier: GPL-2.0-only

//! Model checking: the sessions and diallers that the module runs, in every
//! order of events within small bounds.
//!
//! The tests that are ignored as "long" have larger bounds. `--nocapture` shows the state counts.

#[path = "../common/mod.rs"]
mod common;
mod setup;
mod setup_node;
mod traffic;
mod traffic_cases;

use stateright::{Checker, Expectation, HasDiscoveries, Model};
use std::{fmt::Debug, hash::Hash};

/// Visits all of a model's states, and fails with the actions that lead to a counterexample.
///
/// The search is depth-first. A breadth-first one would keep whole sessions for a large part of the
/// states, which takes gigabytes.
fn check<M>(name: &str, model: M)
where
    M: Model + Send + Sync + 'static,
    M::State: Clone + Debug + Hash + PartialEq + Send + Sync,
    M::Action: Clone + Debug + PartialEq + Send + Sync,
{
    let checker = model.checker().finish_when(HasDiscoveries::AnyFailures);
    let checker = checker.spawn_dfs().join();
    println!(
        "model {name}: {} unique states",
        checker.unique_state_count()
    );
    let (wanted, forbidden): (Vec<_>, Vec<_>) = (checker.model().properties().into_iter())
        .partition(|property| property.expectation == Expectation::Sometimes);
    for property in forbidden {
        if let Some(path) = checker.discovery(property.name) {
            let last = path.last_state().clone();
            panic!(
                "{:?} fails after {:?}\nin {last:?}",
                property.name,
                path.into_actions()
            );
        }
    }
    for property in wanted {
        assert!(
            checker.discovery(property.name).is_some(),
            "never: {}",
            property.name
        );
    }
}
