// SPDX-License-Identifier: GPL-2.0-only

//! The message of wire version 2.
//!
//! ```text
//! message = bulk lead trailer
//! ```
//!
//! It carries one stretch of one stream, or nothing. The *lead* is the start of that stretch, and
//! the *bulk* its rest. So a write's header can share a message with its data, and the data still
//! starts where the receive buffer does, which can then be handed on without a copy.

use super::{
    frame::{
        Layout,
        BLOCK,
        SMALL, //
    },
    take, //
};
use crate::{
    error::Violation,
    stream::{
        PerStream,
        Stream, //
    }, //
};

/// The longest lead. With the trailer, it is what a link copies.
pub(crate) const MOST_LEAD: usize = SMALL - Trailer::LEN;

/// The largest buffer that a node may offer.
const LARGEST_OFFERED: usize = 1 << 24;

const ASKS: u8 = 1 << 0;
const PARTS: u8 = 1 << 1;

/// A number of receive buffers of one size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stock {
    /// How many.
    pub count: usize,
    /// How large, which is a power of two.
    pub size: usize,
}

impl Stock {
    /// As many and as large as both `self` and `other`.
    pub(crate) fn covering(self, other: Self) -> Self {
        Self {
            count: self.count.max(other.count),
            size: self.size.max(other.size),
        }
    }

    fn encode(self) -> [u8; 3] {
        let [high, low] = u16::try_from(self.count).unwrap_or(u16::MAX).to_be_bytes();
        [high, low, self.size.checked_ilog2().unwrap_or(0) as u8]
    }

    fn decode([high, low, order]: [u8; 3]) -> Option<Self> {
        let count = u16::from_be_bytes([high, low]).into();
        if count == 0 {
            return Some(Self::default());
        }
        let size = 1_usize.checked_shl(order.into())?;
        (BLOCK..=LARGEST_OFFERED)
            .contains(&size)
            .then_some(Self { count, size })
    }
}

/// How much has passed on one lane in one direction. Both numbers wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tally {
    /// Messages.
    pub messages: u16,
    /// Their stream bytes.
    pub bytes: u32,
}

impl Tally {
    /// Counts a message with this many stream bytes.
    pub(crate) fn add(&mut self, bytes: usize) {
        self.messages = self.messages.wrapping_add(1);
        self.bytes = self.bytes.wrapping_add(bytes as u32);
    }

    /// What has passed since `earlier`.
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            messages: self.messages.wrapping_sub(earlier.messages),
            bytes: self.bytes.wrapping_sub(earlier.bytes),
        }
    }
}

/// What ends every message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trailer {
    /// The stream that the message carries, and the offset in that of its first byte.
    pub stretch: Option<(Stream, u64)>,
    /// The length of the lead.
    pub lead: u16,
    /// The sender wants a message back on this lane at once.
    pub asks: bool,
    /// The sender is closing the session, so its disconnect will be final.
    pub parts: bool,
    /// How much of each stream the sender has got, on all lanes and without a gap.
    pub received: PerStream<u64>,
    /// What the sender has got on this lane.
    pub seen: Tally,
    /// The buffers that the sender has posted on this lane since it last said so.
    pub grant: Stock,
    /// The buffers that it would like to find on this lane.
    pub wish: Stock,
    /// The sender's name for this lane, which is not 0.
    pub lane: u16,
    /// Its name for another that it has given up, or 0.
    pub lost: u16,
}

impl Trailer {
    /// The size on the wire.
    pub const LEN: usize = 44;

    /// The end of a message.
    pub fn encode(&self) -> [u8; Self::LEN] {
        let (kind, offset) = (self.stretch).map_or((2, 0), |(stream, at)| (stream as u8, at));
        let flags = (u8::from(self.asks) * ASKS) | (u8::from(self.parts) * PARTS);
        let fields: [&[u8]; 11] = [
            &[kind, flags],
            &self.lead.to_be_bytes(),
            &offset.to_be_bytes(),
            &self.received.data.to_be_bytes(),
            &self.received.control.to_be_bytes(),
            &self.seen.bytes.to_be_bytes(),
            &self.seen.messages.to_be_bytes(),
            &self.grant.encode(),
            &self.wish.encode(),
            &self.lane.to_be_bytes(),
            &self.lost.to_be_bytes(),
        ];
        let (mut bytes, mut at) = ([0; Self::LEN], 0);
        for field in fields {
            if let Some(room) = bytes.get_mut(at..at + field.len()) {
                room.copy_from_slice(field);
            }
            at += field.len();
        }
        bytes
    }

    /// Checks a whole message, and returns its trailer and where its stream bytes lie.
    ///
    /// Unknown flags are left for later versions, and so is the body of a message without a stream.
    pub fn parse(message: &[u8]) -> Result<(Self, Layout), Violation> {
        let (body, trailer) = message.split_last_chunk().ok_or(Violation::Frame)?;
        let trailer = Self::decode(trailer).ok_or(Violation::Frame)?;
        let bulk = (body.len().checked_sub(trailer.lead.into())).ok_or(Violation::Frame)?;
        match trailer.stretch {
            Some(_) if body.is_empty() => Err(Violation::Frame),
            Some(_) => Ok((trailer, Layout::new(bulk..body.len(), 0..bulk))),
            None => Ok((trailer, Layout::new(0..0, 0..0))),
        }
    }

    fn decode(bytes: &[u8; Self::LEN]) -> Option<Self> {
        let bytes = &mut bytes.as_slice();
        let [kind, flags] = take(bytes)?;
        let lead = u16::from_be_bytes(take(bytes)?);
        let offset = u64::from_be_bytes(take(bytes)?);
        Some(Self {
            stretch: match kind {
                2 => None,
                _ => Some((*Stream::BOTH.get(usize::from(kind))?, offset)),
            },
            lead,
            asks: flags & ASKS != 0,
            parts: flags & PARTS != 0,
            received: PerStream::new(
                u64::from_be_bytes(take(bytes)?),
                u64::from_be_bytes(take(bytes)?),
            ),
            seen: Tally {
                bytes: u32::from_be_bytes(take(bytes)?),
                messages: u16::from_be_bytes(take(bytes)?),
            },
            grant: Stock::decode(take(bytes)?)?,
            wish: Stock::decode(take(bytes)?)?,
            lane: u16::from_be_bytes(take(bytes)?),
            lost: u16::from_be_bytes(take(bytes)?),
        })
    }
}
