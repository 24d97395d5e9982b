// SPDX-License-Identifier: GPL-2.0-only

//! What we share with the C transport: streams, immediate data and the credit message.

use crate::{
    Seq,
    Violation, //
};
use core::ops::{
    Index,
    IndexMut, //
};

/// One of DRBD's two byte streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stream {
    /// Block data and most requests.
    Data = 0,
    /// Acknowledgements and pings.
    Control = 1,
}

impl Stream {
    /// Both streams.
    pub const BOTH: [Self; 2] = [Self::Data, Self::Control];
}

/// One value for each stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PerStream<T> {
    /// The data stream's.
    pub data: T,
    /// The control stream's.
    pub control: T,
}

impl<T> PerStream<T> {
    /// Pairs two values.
    pub const fn new(data: T, control: T) -> Self {
        Self { data, control }
    }
}

impl<T> Index<Stream> for PerStream<T> {
    type Output = T;

    fn index(&self, stream: Stream) -> &T {
        match stream {
            Stream::Data => &self.data,
            Stream::Control => &self.control,
        }
    }
}

impl<T> IndexMut<Stream> for PerStream<T> {
    fn index_mut(&mut self, stream: Stream) -> &mut T {
        match stream {
            Stream::Data => &mut self.data,
            Stream::Control => &mut self.control,
        }
    }
}

/// What a message is, as its immediate data tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The next bytes of a stream.
    Payload(Stream, Seq),
    /// A [`Grant`].
    Grant,
}

impl Kind {
    /// The immediate data, in host byte order.
    pub fn encode(self) -> u32 {
        match self {
            Self::Payload(stream, seq) => ((stream as u32) << 30) | seq.get(),
            Self::Grant => 2 << 30,
        }
    }

    /// Reverses [`Self::encode`].
    pub fn decode(immediate: u32) -> Result<Self, Violation> {
        match immediate >> 30 {
            0 => Ok(Self::Payload(Stream::Data, Seq::new(immediate))),
            1 => Ok(Self::Payload(Stream::Control, Seq::new(immediate))),
            2 => Ok(Self::Grant),
            _ => Err(Violation::Stream),
        }
    }
}

/// The credit message, which the C transport calls flow control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grant {
    /// How many more messages the receiver of this one may send on its lane.
    pub credits: PerStream<u32>,
    /// The stream whose credit this message has used.
    pub payer: Stream,
}

impl Grant {
    const MAGIC: u32 = u32::from_be_bytes(*b"RWIN");

    /// The message's body.
    pub fn encode(self) -> [u8; 16] {
        let PerStream { data, control } = self.credits;
        [Self::MAGIC, data, control, self.payer as u32]
            .into_iter()
            .fold(0, |all, word| (all << 32) | u128::from(word))
            .to_be_bytes()
    }

    /// Reverses [`Self::encode`]. Further bytes are left for later versions.
    pub fn decode(body: &[u8]) -> Result<Self, Violation> {
        let all = u128::from_be_bytes(*body.first_chunk().ok_or(Violation::Grant)?);
        let [magic, data, control, payer] = [96, 64, 32, 0].map(|shift| (all >> shift) as u32);
        match (magic, Stream::BOTH.get(payer as usize)) {
            (Self::MAGIC, Some(&payer)) => Ok(Self {
                credits: PerStream::new(data, control),
                payer,
            }),
            _ => Err(Violation::Grant),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn immediate_data_is_the_c_transports() {
        for (kind, bits) in [
            (Kind::Payload(Stream::Data, Seq::FIRST), 0x0000_0001),
            (Kind::Payload(Stream::Control, Seq::FIRST), 0x4000_0001),
            (Kind::Grant, 0x8000_0000),
        ] {
            assert_eq!(kind.encode(), bits);
            assert_eq!(Kind::decode(bits), Ok(kind));
        }
        assert_eq!(Kind::decode(0x8000_1234), Ok(Kind::Grant));
        assert_eq!(Kind::decode(0xc000_0001), Err(Violation::Stream));
    }

    #[test]
    fn a_grant_is_the_c_transports() {
        let bytes = *b"RWIN\0\0\0\x81\0\0\0\x03\0\0\0\x01";
        let grant = Grant {
            credits: PerStream::new(129, 3),
            payer: Stream::Control,
        };
        assert_eq!(grant.encode(), bytes);
        assert_eq!(Grant::decode(&[&bytes[..], b"more"].concat()), Ok(grant));
        assert_eq!(Grant::decode(&bytes[..15]), Err(Violation::Grant));
        for (at, wrong) in [(0, b'r'), (15, 2)] {
            let mut bytes = bytes;
            bytes[at] = wrong;
            assert_eq!(Grant::decode(&bytes), Err(Violation::Grant));
        }
    }
}
