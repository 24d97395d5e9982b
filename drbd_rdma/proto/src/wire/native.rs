// SPDX-License-Identifier: GPL-2.0-only

//! The message of the native protocol.
//!
//! ```text
//! message = bulk lead trailer
//! ```
//!
//! A message carries one range of bytes of one stream, or no stream bytes at all. The *lead* is the
//! start of that range, and the *bulk* is the remainder. The lead is stored after the bulk. So DRBD's
//! header for a write can share a message with the data, and the data still starts at the start of
//! the receive buffer. The receiver can then give that buffer's pages to DRBD without a copy.

use super::{
    layout::Layout,
    put,
    take,
    BLOCK,
    SMALL, //
};
use crate::{
    error::Violation,
    stream::{
        PerStream,
        Stream, //
    }, //
};

/// The longest lead. The lead and the trailer together are what a link copies.
pub(crate) const MAX_LEAD: usize = SMALL - Trailer::LEN;

/// The largest receive buffer that a node may announce.
const MAX_BUFFER_SIZE: usize = 1 << 24;

/// The value of the stream field in a message without stream bytes.
const NO_STREAM: u8 = 2;

const REQUESTS_ACK: u8 = 1 << 0;
const GOODBYE: u8 = 1 << 1;

/// The six bits above the flags hold [`Trailer::length_check`].
const LENGTH_CHECK_SHIFT: u8 = 2;

/// A number of receive buffers of one size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BufferSet {
    /// The number of buffers.
    pub count: usize,
    /// The size of each buffer, which is a power of two.
    pub size: usize,
}

impl BufferSet {
    /// The larger count and the larger size of two sets.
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
        (BLOCK..=MAX_BUFFER_SIZE)
            .contains(&size)
            .then_some(Self { count, size })
    }
}

/// How much has passed on one lane in one direction. Both numbers wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counts {
    /// The number of messages.
    pub messages: u16,
    /// The number of stream bytes in those messages.
    pub bytes: u32,
}

impl Counts {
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

/// The end of every native message. "The sender" is the node that sends this message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trailer {
    /// The stream that the message carries, and the stream offset of its first byte.
    pub position: Option<(Stream, u64)>,
    /// The length of the lead.
    pub lead: u16,
    /// The sender wants a message back on this lane at once.
    pub requests_ack: bool,
    /// The sender is closing the session, so it will not dial again after its disconnect.
    pub goodbye: bool,
    /// [`Trailer::check_for`] the number of stream bytes in the message, or 0 if the sender has not
    /// given one. Release 0.2.0 gives none, and ignores ours.
    pub length_check: u8,
    /// For each stream, the offset before which the sender has received every byte, on any lane.
    pub received: PerStream<u64>,
    /// What the sender has received on this lane.
    pub received_on_lane: Counts,
    /// The receive buffers that the sender has posted on this lane since its last message there. If
    /// their sizes differ, the grant has the smallest size.
    pub grant: BufferSet,
    /// The receive buffers that the sender asks its peer to keep on this lane.
    pub demand: BufferSet,
    /// The sender's name for this lane, which is never 0.
    pub lane: u16,
    /// The sender's name for another lane, which it has lost, or 0.
    pub lost_lane: u16,
}

impl Trailer {
    /// The size on the wire.
    pub const LEN: usize = 44;

    /// A number from 1 to 63 that changes if a message gains or loses fewer than 63 whole packets,
    /// since every MTU is 256 bytes times a power of two.
    ///
    /// Soft-RoCE can deliver one packet of a message twice. That happens if a late acknowledgement
    /// arrives while it sends the message again, and it then times out once more: it numbers the
    /// remaining packets one too high. Only the message's length shows this.
    pub fn check_for(stream_bytes: usize) -> u8 {
        1 + (stream_bytes / 256 % 63) as u8
    }

    /// Whether the message carries bytes of the data stream.
    pub(crate) fn has_data(&self) -> bool {
        matches!(self.position, Some((Stream::Data, _)))
    }

    /// Whether the sender can have put this many stream bytes into the message.
    pub(crate) fn allows_length(&self, stream_bytes: usize) -> bool {
        self.length_check == 0 || self.length_check == Self::check_for(stream_bytes)
    }

    /// Makes the bytes that end a message.
    pub fn encode(&self) -> [u8; Self::LEN] {
        let (stream, offset) = match self.position {
            Some((stream, offset)) => (stream as u8, offset),
            None => (NO_STREAM, 0),
        };
        let flags = (u8::from(self.requests_ack) * REQUESTS_ACK)
            | (u8::from(self.goodbye) * GOODBYE)
            | (self.length_check << LENGTH_CHECK_SHIFT);
        let mut bytes = [0; Self::LEN];
        let room = put(&mut bytes, [stream, flags]);
        let room = put(room, self.lead.to_be_bytes());
        let room = put(room, offset.to_be_bytes());
        let room = put(room, self.received.data.to_be_bytes());
        let room = put(room, self.received.control.to_be_bytes());
        let room = put(room, self.received_on_lane.bytes.to_be_bytes());
        let room = put(room, self.received_on_lane.messages.to_be_bytes());
        let room = put(room, self.grant.encode());
        let room = put(room, self.demand.encode());
        let room = put(room, self.lane.to_be_bytes());
        put(room, self.lost_lane.to_be_bytes());
        bytes
    }

    /// As [`Self::parse_end`], for a message in one piece.
    #[cfg(not(MODULE))]
    pub fn parse(message: &[u8]) -> Result<(Self, Layout), Violation> {
        let (body, end) = message.split_last_chunk().ok_or(Violation::Frame)?;
        Self::parse_end(body.len(), end)
    }

    /// Checks a message that has `body` bytes before its `end`. Returns its trailer, and where its stream
    /// bytes lie.
    ///
    /// The body of a message without a stream is ignored. Later versions may use it.
    pub(crate) fn parse_end(
        body: usize,
        end: &[u8; Self::LEN],
    ) -> Result<(Self, Layout), Violation> {
        let trailer = Self::decode(end).ok_or(Violation::Frame)?;
        let bulk = (body.checked_sub(trailer.lead.into())).ok_or(Violation::Frame)?;
        match trailer.position {
            Some(_) if body == 0 => Err(Violation::Frame),
            Some(_) => Ok((trailer, Layout::new(bulk..body, 0..bulk))),
            None => Ok((trailer, Layout::default())),
        }
    }

    fn decode(bytes: &[u8; Self::LEN]) -> Option<Self> {
        let bytes = &mut bytes.as_slice();
        let [stream, flags] = take(bytes)?;
        let lead = u16::from_be_bytes(take(bytes)?);
        let offset = u64::from_be_bytes(take(bytes)?);
        Some(Self {
            position: match stream {
                NO_STREAM => None,
                _ => Some((*Stream::BOTH.get(usize::from(stream))?, offset)),
            },
            lead,
            requests_ack: flags & REQUESTS_ACK != 0,
            goodbye: flags & GOODBYE != 0,
            length_check: flags >> LENGTH_CHECK_SHIFT,
            received: PerStream::new(
                u64::from_be_bytes(take(bytes)?),
                u64::from_be_bytes(take(bytes)?),
            ),
            received_on_lane: Counts {
                bytes: u32::from_be_bytes(take(bytes)?),
                messages: u16::from_be_bytes(take(bytes)?),
            },
            grant: BufferSet::decode(take(bytes)?)?,
            demand: BufferSet::decode(take(bytes)?)?,
            lane: u16::from_be_bytes(take(bytes)?),
            lost_lane: u16::from_be_bytes(take(bytes)?),
        })
    }
}
