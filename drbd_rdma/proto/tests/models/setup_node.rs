// SPDX-License-Identifier: GPL-2.0-only

//! One node while paths are set up: ours as the kernel's `Connector` drives it, or the C transport.

use proto::{Due, Greeting, Identity, Offer, Pace, Path, Phase, Refusal};
use std::time::Duration;

/// Time stands still and every deadline has passed, so the checker decides when one is noticed.
const NOW: Duration = Duration::ZERO;
const PACE: Pace = Pace {
    patience: NOW,
    longest_pause: NOW,
};

const OFFER: Offer = Offer {
    blocks: 1,
    plain_window: 8,
    large_window: 8,
};

/// Names a connection: the side that has dialled it, and that side's count of dials.
pub type Id = (usize, u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Attempt {
    Resolving,
    Calling(Id),
    Answering(Id, Option<Greeting>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub id: Id,
    pub path: usize,
    /// We have closed it because of a later request.
    pub superseded: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// The C transport has none.
    pub identity: Option<Identity>,
    pub session: u64,
    machines: Vec<Path>,
    pub attempts: Vec<Option<Attempt>>,
    pub lanes: Vec<Lane>,
    pub resolver: Option<bool>,
}

impl Node {
    pub fn new(ours: bool, session: u64, paths: usize) -> Self {
        Self {
            identity: ours.then(|| Identity::new(session, OFFER)),
            session,
            machines: vec![Path::default(); paths],
            attempts: vec![None; paths],
            lanes: Vec::new(),
            resolver: None,
        }
    }

    /// DRBD starts a new session, whose number outranks a peer that has not done the same.
    pub fn restart(&mut self) {
        *self = Self::new(
            self.identity.is_some(),
            self.session + 10,
            self.machines.len(),
        );
    }

    pub fn lanes_on(&self, path: usize) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter(move |lane| lane.path == path)
    }

    pub fn holds(&self, id: Id) -> bool {
        let is_it =
            |a: &Attempt| matches!(*a, Attempt::Calling(x) | Attempt::Answering(x, _) if x == id);
        self.attempts.iter().flatten().any(is_it) || self.lanes.iter().any(|lane| lane.id == id)
    }

    fn is_free(&self, path: usize) -> bool {
        self.lanes_on(path).next().is_none()
    }

    /// What the clock calls for once a deadline has passed.
    pub fn due(&self, path: usize) -> Due {
        match (&self.identity, self.attempts[path]) {
            (Some(_), _) => self.machines[path].clone().poll(NOW, PACE),
            (None, Some(_)) => Due::GiveUp,
            (None, None) if self.is_free(path) => Due::Dial,
            (None, None) => Due::Wait(None),
        }
    }

    /// Whether the path's phase tells what it holds, so that every attempt has a deadline.
    pub fn is_accounted_for(&self, path: usize) -> bool {
        self.identity.is_none()
            || matches!(
                (
                    self.machines[path].phase(),
                    self.attempts[path],
                    self.is_free(path)
                ),
                (Phase::Pausing, None, true)
                    | (Phase::Resolving, Some(Attempt::Resolving), true)
                    | (Phase::Calling, Some(Attempt::Calling(_)), true)
                    | (Phase::Answering, Some(Attempt::Answering(..)), true)
                    | (Phase::Up(_), None, false)
            )
    }

    fn greet(&mut self, refusal: Option<Refusal>) -> Option<Greeting> {
        Some(self.identity.as_mut()?.greet(refusal))
    }

    pub fn dial(&mut self, path: usize) {
        self.machines[path].poll(NOW, PACE);
        self.attempts[path] = Some(Attempt::Resolving);
    }

    /// Returns the greeting of the request.
    pub fn call(&mut self, path: usize, id: Id) -> Option<Greeting> {
        self.attempts[path] = Some(Attempt::Calling(id));
        self.machines[path].calling(NOW, PACE);
        self.greet(None)
    }

    pub fn fail(&mut self, path: usize) {
        self.attempts[path] = None;
        self.machines[path].failed(NOW, PACE, 0);
    }

    fn judge(&mut self, path: usize, theirs: Option<&Greeting>) -> Result<(), Refusal> {
        let Some(identity) = &self.identity else {
            // Whoever comes second to the C transport's one slot loses.
            let idle = matches!(self.attempts[path], None | Some(Attempt::Resolving));
            return (idle && self.is_free(path))
                .then_some(())
                .ok_or(Refusal::Busy);
        };
        if self.machines[path].is_superseded_by(identity, theirs) {
            let lanes = self.lanes.iter_mut().filter(|lane| lane.path == path);
            lanes.for_each(|lane| lane.superseded = true);
        }
        self.machines[path]
            .requested(identity, theirs, NOW, PACE)
            .map(drop)
    }

    /// Returns the greeting of the reply or of the reject.
    pub fn answer(
        &mut self,
        path: usize,
        id: Id,
        theirs: Option<Greeting>,
    ) -> Result<Option<Greeting>, Option<Greeting>> {
        self.judge(path, theirs.as_ref())
            .map_err(|refusal| self.greet(Some(refusal)))?;
        self.attempts[path] = Some(Attempt::Answering(id, theirs));
        Ok(self.greet(None))
    }

    /// A lane that is still there is taken to be stuck, as it is if the peer has moved on.
    pub fn rejected(&mut self, path: usize, theirs: Option<Greeting>) {
        match (&self.identity, theirs) {
            (Some(identity), Some(theirs)) if identity.is_outlived_by(&theirs) => self.restart(),
            _ => self.fail(path),
        }
    }

    pub fn join(&mut self, path: usize, id: Id, theirs: Option<Greeting>, dialled: bool) {
        let mut resolver = self.resolver.unwrap_or(dialled);
        if let Some(identity) = &mut self.identity {
            let Ok(terms) = identity.agree(theirs.as_ref(), dialled) else {
                return self.fail(path);
            };
            identity.settle(terms);
            resolver = terms.resolver;
        }
        self.resolver = Some(resolver);
        self.machines[path].established(theirs.as_ref());
        self.attempts[path] = None;
        self.lanes.push(Lane {
            id,
            path,
            superseded: false,
        });
        self.lanes.sort_by_key(|lane| lane.path);
    }

    /// Drops the path's lane. The session outlives its last one only if it is `resumable`.
    pub fn lose(&mut self, path: usize, resumable: bool) {
        self.lanes.retain(|lane| lane.path != path);
        self.fail(path);
        if self.lanes.is_empty() && !resumable {
            self.restart();
        }
    }
}
