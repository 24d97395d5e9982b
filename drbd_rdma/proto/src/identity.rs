// SPDX-License-Identifier: GPL-2.0-only

//! Who may join a session, and on what terms.

use crate::{
    error::Refusal,
    wire::{
        frame::Framing,
        greeting::{
            Greeting,
            Offer, //
        },
        Wire, //
    }, //
};

/// Who is at the other end of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    /// The C transport.
    C,
    /// One of our own nodes.
    Ours {
        /// The number of its session.
        session: u64,
        /// What it can receive.
        offer: Offer,
    },
}

/// What holds for all lanes of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Terms {
    /// Who is at the other end.
    pub peer: Peer,
    /// The format of messages.
    pub wire: Wire,
    /// Whether this node is the one that resolves conflicts.
    pub resolver: bool,
}

/// This node's side of a session.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    session: u64,
    offer: Offer,
    serial: u64,
    terms: Option<Terms>,
}

impl Identity {
    /// Starts a session, whose number is `random`.
    pub fn new(random: u64, offer: Offer) -> Self {
        Self {
            session: random.max(1),
            offer,
            serial: 0,
            terms: None,
        }
    }

    /// The terms, which the first lane settles.
    pub fn terms(&self) -> Option<Terms> {
        self.terms
    }

    /// Whether our request goes before a crossing one with this greeting.
    pub(crate) fn outranks(&self, theirs: &Greeting) -> bool {
        self.session > theirs.session
    }

    /// The greeting for our next request, reply or reject.
    pub fn greet(&mut self, refusal: Option<Refusal>) -> Greeting {
        self.serial = self.serial.wrapping_add(1);
        Greeting {
            refusal,
            offer: self.offer,
            session: self.session,
            peer_session: self.peer_session().unwrap_or(0),
            serial: self.serial,
        }
    }

    fn peer_session(&self) -> Option<u64> {
        match self.terms?.peer {
            Peer::C => None,
            Peer::Ours { session, .. } => Some(session),
        }
    }

    /// The terms of a lane to the sender of `theirs`, if it can belong to this session.
    ///
    /// The C transport sends no greeting. `dialled` says whether the request was ours.
    pub fn agree(&self, theirs: Option<&Greeting>, dialled: bool) -> Result<Terms, Refusal> {
        let terms = match theirs {
            None => Terms {
                peer: Peer::C,
                wire: Wire::V1(Framing::Plain),
                resolver: dialled,
            },
            // The request has come back to the node that sent it.
            Some(theirs) if theirs.session == self.session => return Err(Refusal::Stranger),
            Some(theirs) if ![0, self.session].contains(&theirs.peer_session) => {
                return Err(Refusal::Stale)
            }
            Some(theirs) => Terms {
                peer: Peer::Ours {
                    session: theirs.session,
                    offer: theirs.offer,
                },
                wire: self.offer.wire(theirs.offer),
                resolver: self.outranks(theirs),
            },
        };
        match self.terms {
            Some(settled) if settled.peer != terms.peer => Err(Refusal::Stale),
            settled => Ok(settled.unwrap_or(terms)),
        }
    }

    /// Settles the terms that [`Self::agree`] has just returned.
    pub fn settle(&mut self, terms: Terms) {
        self.terms = Some(terms);
    }

    /// The peer's first valid message has come, on a lane that we have `dialled` or not. Towards the
    /// C transport this lane decides the resolver, because an earlier one may lead to another program.
    pub(crate) fn confirm(&mut self, dialled: bool) {
        if let Some(terms) = self.terms.as_mut().filter(|terms| terms.peer == Peer::C) {
            terms.resolver = dialled;
        }
    }

    /// Forgets the terms, so that the next lane settles them again.
    pub(crate) fn unsettle(&mut self) {
        self.terms = None;
    }

    /// Whether a reject with this greeting shows that the peer has moved on to a new session.
    pub fn is_outlived_by(&self, theirs: &Greeting) -> bool {
        theirs.refusal == Some(Refusal::Stale)
            && (self.peer_session()).is_some_and(|session| session != theirs.session)
    }
}
