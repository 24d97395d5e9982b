// SPDX-License-Identifier: GPL-2.0-only

//! The greeting, by which our own nodes recognise each other.
//!
//! It travels as the private data of a connection request, reply or reject, which the C transport
//! neither sends nor reads. A later version may append fields, and must keep the meaning of these.

use super::{
    frame::Framing,
    grant::PAYLOAD_NEEDS,
    Wire, //
};
use crate::error::{
    Refusal,
    Violation, //
};

const MAGIC: [u8; 4] = *b"DRrs";

/// What a node can receive. It stays the same throughout a session, on every path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Offer {
    /// The latest wire version that it wants. The fields below are for version 1.
    pub version: u8,
    /// The most blocks in a large message, or 0 if only plain ones are wanted.
    pub blocks: u8,
    /// The data window of a lane with plain messages.
    pub plain_window: u16,
    /// The data window of a lane with large messages.
    pub large_window: u16,
}

impl Offer {
    /// The best format for both this offer and `other`.
    pub fn wire(self, other: Self) -> Wire {
        match (
            self.version.min(other.version),
            self.blocks.min(other.blocks),
        ) {
            (2.., _) => Wire::V2,
            (_, 0) => Wire::V1(Framing::Plain),
            (_, blocks) => Wire::V1(Framing::Large(blocks)),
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
    super::take(bytes).ok_or(Violation::Greeting)
}

impl Greeting {
    /// The size on the wire.
    pub const LEN: usize = 36;

    /// The private data.
    pub fn encode(&self) -> [u8; Self::LEN] {
        let refusal = self.refusal.map_or(0, |refusal| refusal as u8);
        let fields: [&[u8]; 7] = [
            &MAGIC,
            &[self.offer.version.max(1), refusal, self.offer.blocks, 0],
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
                version,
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
            greeting.session != 0 && u32::from(window) > PAYLOAD_NEEDS
        };
        match Self::decode(bytes)? {
            Some(greeting) if !usable(&greeting) => Err(Violation::Greeting),
            greeting => Ok(greeting),
        }
    }
}
