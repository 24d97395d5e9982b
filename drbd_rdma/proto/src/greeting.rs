// SPDX-License-Identifier: GPL-2.0-only

//! The greeting, by which our own nodes recognise each other.
//!
//! It travels as the private data of a connection request, reply or reject, which the C transport
//! neither sends nor reads. A later version may append fields, and must keep the meaning of these.

use crate::{
    credit::NEEDED,
    Framing,
    Violation, //
};

const MAGIC: [u8; 4] = *b"DRrs";
const VERSION: u8 = 1;

/// Why a request was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Refusal {
    /// The path has a lane or a request of its own, or is short of something. Try again.
    Busy = 1,
    /// One of the two nodes is still in a session with someone else.
    Stale = 2,
    /// No path has the requester's address.
    Stranger = 3,
    /// The requester's packets would be too large for the refuser's port.
    Mtu = 4,
}

/// What a node can receive. It stays the same throughout a session, on every path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Offer {
    /// The most blocks in a large message, or 0 if only plain ones are wanted.
    pub blocks: u8,
    /// The data window of a lane with plain messages.
    pub plain_window: u16,
    /// The data window of a lane with large messages.
    pub large_window: u16,
}

impl Offer {
    /// The best framing for both this offer and `other`.
    pub fn framing(self, other: Self) -> Framing {
        match self.blocks.min(other.blocks) {
            0 => Framing::Plain,
            blocks => Framing::Large(blocks),
        }
    }

    /// The data window that goes with `framing`.
    pub fn window(self, framing: Framing) -> u32 {
        match framing {
            Framing::Plain => self.plain_window.into(),
            Framing::Large(_) => self.large_window.into(),
        }
    }
}

/// The private data of one of our nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Greeting {
    /// In a reject, the reason.
    pub refusal: Option<Refusal>,
    /// What the sender can receive.
    pub offer: Offer,
    /// The random number of the sender's session.
    pub session: u64,
    /// The number of the session that the sender's is joined to, or 0.
    pub peer_session: u64,
    /// Counts the greetings of the sender's session.
    pub serial: u64,
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Violation> {
    let (field, rest) = bytes.split_first_chunk().ok_or(Violation::Greeting)?;
    *bytes = rest;
    Ok(*field)
}

impl Greeting {
    /// The size on the wire.
    pub const LEN: usize = 36;

    /// The private data.
    pub fn encode(&self) -> [u8; Self::LEN] {
        let refusal = self.refusal.map_or(0, |refusal| refusal as u8);
        let fields: [&[u8]; 7] = [
            &MAGIC,
            &[VERSION, refusal, self.offer.blocks, 0],
            &self.offer.plain_window.to_be_bytes(),
            &self.offer.large_window.to_be_bytes(),
            &self.session.to_be_bytes(),
            &self.peer_session.to_be_bytes(),
            &self.serial.to_be_bytes(),
        ];
        let mut bytes = fields.into_iter().flatten();
        core::array::from_fn(|_| bytes.next().copied().unwrap_or(0))
    }

    /// Reads private data. The C transport's, which arrives as zeroes, gives `None`.
    pub fn decode(mut bytes: &[u8]) -> Result<Option<Self>, Violation> {
        if bytes.iter().all(|&byte| byte == 0) {
            return Ok(None);
        }
        let magic = take(&mut bytes)?;
        let [version, refusal, blocks, _] = take(&mut bytes)?;
        let greeting = Self {
            refusal: match refusal {
                0 => None,
                2 => Some(Refusal::Stale),
                3 => Some(Refusal::Stranger),
                4 => Some(Refusal::Mtu),
                _ => Some(Refusal::Busy),
            },
            offer: Offer {
                blocks,
                plain_window: u16::from_be_bytes(take(&mut bytes)?),
                large_window: u16::from_be_bytes(take(&mut bytes)?),
            },
            session: u64::from_be_bytes(take(&mut bytes)?),
            peer_session: u64::from_be_bytes(take(&mut bytes)?),
            serial: u64::from_be_bytes(take(&mut bytes)?),
        };
        if magic != MAGIC || version == 0 {
            return Err(Violation::Greeting);
        }
        Ok(Some(greeting))
    }

    /// Reads the private data of a request or reply, which must make a usable offer.
    pub fn decode_offer(bytes: &[u8]) -> Result<Option<Self>, Violation> {
        let usable = |greeting: &Self| {
            let window = greeting.offer.plain_window.min(greeting.offer.large_window);
            greeting.session != 0 && u32::from(window) > NEEDED
        };
        match Self::decode(bytes)? {
            Some(greeting) if !usable(&greeting) => Err(Violation::Greeting),
            greeting => Ok(greeting),
        }
    }
}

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
    pub framing: Framing,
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
    pub fn agree(&self, theirs: Option<&Greeting>, dialled: bool) -> Result<Terms, Refusal> {
        let terms = match theirs {
            None => Terms {
                peer: Peer::C,
                framing: Framing::Plain,
                resolver: dialled,
            },
            Some(theirs) if theirs.session == self.session => return Err(Refusal::Stranger),
            Some(theirs) if ![0, self.session].contains(&theirs.peer_session) => {
                return Err(Refusal::Stale)
            }
            Some(theirs) => Terms {
                peer: Peer::Ours {
                    session: theirs.session,
                    offer: theirs.offer,
                },
                framing: self.offer.framing(theirs.offer),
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

    /// Whether a reject with this greeting shows that the peer has moved on to a new session.
    pub fn is_outlived_by(&self, theirs: &Greeting) -> bool {
        theirs.refusal == Some(Refusal::Stale)
            && (self.peer_session()).is_some_and(|session| session != theirs.session)
    }
}
