// SPDX-License-Identifier: GPL-2.0-only

//! When a path dials, gives up and yields.

use crate::identity::{joined, node};
use proto::{Due, Greeting, Pace, Path, Phase, Refusal};
use std::time::Duration;

const NOW: Duration = Duration::from_secs(100);
const PACE: Pace = Pace {
    patience: Duration::from_secs(2),
    longest_pause: Duration::from_millis(1024),
};

fn pause_after_failure(path: &mut Path, random: u8) -> u128 {
    path.failed(NOW, PACE, random);
    match path.poll(NOW, PACE) {
        Due::Wait(Some(pause)) => pause.as_millis(),
        due => panic!("{due:?} instead of a pause"),
    }
}

fn up(theirs: Option<&Greeting>) -> Path {
    let mut path = Path::default();
    path.established(theirs);
    path
}

#[test]
fn a_new_path_dials_at_once_and_each_phase_has_its_own_time() {
    let mut path = Path::default();
    assert_eq!(path.poll(Duration::ZERO, PACE), Due::Dial);
    assert_eq!(path.phase(), Phase::Resolving);
    assert_eq!(path.poll(PACE.patience, PACE), Due::GiveUp);
    path.calling(NOW, PACE);
    assert_eq!(path.poll(NOW, PACE), Due::Wait(Some(PACE.patience)));
    assert_eq!(path.poll(NOW + PACE.patience, PACE), Due::GiveUp);
}

#[test]
fn a_lane_has_no_deadline() {
    assert_eq!(up(None).poll(Duration::MAX, PACE), Due::Wait(None));
}

#[test]
fn pauses_double_up_to_the_longest_and_start_over_after_a_lane() {
    let mut path = Path::default();
    let pauses = [0; 6].map(|random| pause_after_failure(&mut path, random));
    assert_eq!(pauses, [100, 200, 400, 800, 1024, 1024]);
    path.established(None);
    assert_eq!(pause_after_failure(&mut path, 0), 100);
}

#[test]
fn jitter_takes_off_up_to_half_and_does_not_add_up() {
    let mut path = Path::default();
    (0..5).for_each(|_| path.failed(NOW, PACE, 255));
    let pauses = [255, 128, 1, 0].map(|random| pause_after_failure(&mut path, random));
    assert_eq!(pauses, [514, 768, 1022, 1024]);
}

#[test]
fn a_calling_path_yields_to_c_and_to_a_higher_session() {
    for (theirs, phase) in [
        (None, Phase::Answering),
        (Some(9), Phase::Answering),
        (Some(4), Phase::Calling),
    ] {
        let mut path = Path::default();
        path.calling(NOW, PACE);
        let theirs = theirs.map(|session| node(session).greet(None));
        let verdict = path.requested(&node(5), theirs.as_ref(), NOW, PACE);
        assert_eq!(
            (path.phase(), verdict.is_ok()),
            (phase, phase != Phase::Calling)
        );
    }
}

#[test]
fn a_path_with_a_lane_is_busy() {
    let verdict = up(None).requested(&node(5), None, NOW, PACE);
    assert_eq!(verdict, Err(Refusal::Busy));
}

#[test]
fn only_a_later_request_of_the_same_peer_supersedes_a_lane() {
    let (ours, mut peer) = (joined(5, Some(9)), node(9));
    let [earlier, made, later] = [None; 3].map(|refusal| peer.greet(refusal));
    let other = Greeting {
        session: 8,
        ..later
    };
    let superseded = [earlier, made, later, other]
        .map(|theirs| up(Some(&made)).is_superseded_by(&ours, Some(&theirs)));
    assert_eq!(superseded, [false, false, true, false]);
    assert!(up(None).is_superseded_by(&joined(5, None), None));
    assert!(!Path::default().is_superseded_by(&joined(5, None), None));
}
