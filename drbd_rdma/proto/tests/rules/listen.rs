// SPDX-License-Identifier: GPL-2.0-only

//! When a listener binds, waits and leaves.

use crate::seeded;
use proptest::prelude::*;
use proto::{timeouts::REBIND, Instant, ListenManager, Listener, NextRun, PathError};
use std::time::Duration;

/// A connection manager that has seen what the test says.
#[derive(Default)]
struct Script {
    now: Instant,
    /// Why a bind would fail.
    obstacle: Option<PathError>,
    unwanted: bool,
    moved: bool,
    requests: usize,
    closed: bool,
    released: bool,
    binds: Vec<Instant>,
    reports: Vec<PathError>,
}

impl ListenManager for Script {
    type Id = ();

    fn now(&self) -> Instant {
        self.now
    }

    fn listen(&mut self) -> Result<(), PathError> {
        self.binds.push(self.now);
        (self.moved, self.closed, self.released) = (false, false, false);
        self.obstacle.map_or(Ok(()), Err)
    }

    fn is_obsolete(&self, (): &()) -> bool {
        self.unwanted || self.moved
    }

    fn close(&mut self, (): &()) {
        self.closed = true;
    }

    fn dispatch_request(&mut self, (): &()) -> bool {
        let any = self.requests > 0;
        self.requests -= usize::from(any);
        any
    }

    fn is_released(&self, (): &()) -> bool {
        self.released
    }

    fn leave_if_unwanted(&mut self) -> bool {
        self.unwanted
    }

    fn report(&mut self, error: PathError) {
        self.reports.push(error);
    }
}

fn listening() -> (Listener<()>, Script) {
    let (mut listener, mut script) = (Listener::default(), Script::default());
    let runs = [(); 2].map(|()| listener.run(&mut script));
    assert_eq!(runs, [NextRun::Again, NextRun::Woken]);
    (listener, script)
}

#[test]
fn a_wake_up_does_not_bring_the_next_bind_forward() {
    for error in [
        PathError::NoDevice,
        PathError::NoAddress,
        PathError::PortInUse,
    ] {
        let mut listener = Listener::default();
        let mut script = Script {
            obstacle: Some(error),
            ..Script::default()
        };
        let due = script.now + REBIND;
        for _ in 0..100 {
            assert_eq!(listener.run(&mut script), NextRun::At(due));
            script.now = script.now + REBIND / 100;
        }
        assert_eq!((script.binds.len(), &script.reports[..]), (1, &[error][..]));
        script.obstacle = None;
        assert_eq!(listener.run(&mut script), NextRun::Again);
        assert_eq!(script.binds.last(), Some(&due));
    }
}

#[test]
fn an_id_that_has_failed_is_replaced_at_once_unless_it_was_new() {
    for (age, next) in [
        (REBIND, NextRun::Again),
        (Duration::ZERO, NextRun::At(Instant(REBIND))),
    ] {
        let (mut listener, mut script) = listening();
        (script.now, script.released) = (Instant(age), true);
        assert_eq!(listener.run(&mut script), next);
    }
}

#[test]
fn an_address_that_has_moved_is_bound_again_as_soon_as_the_port_is_free() {
    let (mut listener, mut script) = listening();
    script.moved = true;
    assert_eq!(listener.run(&mut script), NextRun::Woken);
    assert_eq!((script.closed, script.binds.len()), (true, 1));
    script.released = true;
    assert_eq!(listener.run(&mut script), NextRun::Again);
    assert_eq!(script.binds.len(), 2);
}

#[test]
fn each_request_gets_a_run_of_its_own() {
    let (mut listener, mut script) = listening();
    script.requests = 2;
    assert_eq!(
        [(); 3].map(|()| listener.run(&mut script)),
        [NextRun::Again, NextRun::Again, NextRun::Woken]
    );
    assert!(!script.closed);
}

#[test]
fn an_unwanted_listener_leaves_once_its_port_is_free_unless_a_path_has_come_meanwhile() {
    for (unwanted, next) in [(true, NextRun::Done), (false, NextRun::Again)] {
        let (mut listener, mut script) = listening();
        script.unwanted = true;
        assert_eq!(listener.run(&mut script), NextRun::Woken);
        assert!(script.closed);
        (script.released, script.unwanted) = (true, unwanted);
        assert_eq!(listener.run(&mut script), next);
    }
}

#[test]
fn an_unwanted_listener_does_not_wait_for_its_next_bind() {
    let mut listener = Listener::default();
    let mut script = Script {
        obstacle: Some(PathError::NoDevice),
        ..Script::default()
    };
    listener.run(&mut script);
    script.unwanted = true;
    assert_eq!(listener.run(&mut script), NextRun::Done);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn however_it_is_woken_and_whatever_fails_binds_keep_their_distance(
        steps in prop::collection::vec((0..300_u64, any::<bool>(), any::<bool>()), 1..100),
    ) {
        let (mut listener, mut script) = (Listener::default(), Script::default());
        for (millis, obstacle, released) in steps {
            script.now = script.now + Duration::from_millis(millis);
            script.obstacle = obstacle.then_some(PathError::NoDevice);
            script.released |= released;
            if let NextRun::At(due) = listener.run(&mut script) {
                prop_assert!(script.now < due && due <= script.now + REBIND);
            }
        }
        prop_assert!(script.binds.windows(2).all(|pair| pair[1].since(pair[0]) >= REBIND));
    }
}
