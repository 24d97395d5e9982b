// SPDX-License-Identifier: GPL-2.0-only

//! The stand-in's traffic. It is shaped like DRBD's: a header, and then a bio.

use crate::{
    breach,
    c,
    connection::Connection,
    sys::{
        crc32,
        Pages, //
    },
    transport::{
        BioList,
        DATA, //
    }, //
};
use kernel::{
    bindings::bio_vec,
    page::PAGE_SIZE,
    prelude::*, //
};

pub(crate) const HELLO: u32 = 0x4845_4c4f;
pub(crate) const WRITE: u32 = 0x5752_4954;

// The commands of the control stream. The transport checks that stream, so these are DRBD's numbers.
pub(crate) const PING: u16 = 0x13;
pub(crate) const PONG: u16 = 0x14;
pub(crate) const ACK: u16 = 0x16;

/// A control packet. On the wire it has the shortest of DRBD's headers, and an `ACK` has a payload.
#[derive(Clone, Copy)]
pub(crate) struct ControlPacket {
    pub(crate) command: u16,
    /// The number of the write that it acknowledges.
    pub(crate) number: u32,
}

impl ControlPacket {
    pub(crate) const HEADER: usize = 8;

    /// Its bytes, and how many of them count.
    pub(crate) fn encode(self) -> ([u8; 12], usize) {
        let ([high, low], [a, b, c, d]) = (self.command.to_be_bytes(), self.number.to_be_bytes());
        let len = if self.command == ACK { 4 } else { 0 };
        let bytes = [0x83, 0x74, 0x02, 0x67, high, low, 0, len, a, b, c, d];
        (bytes, Self::HEADER + usize::from(len))
    }

    /// The packet, if `bytes` are exactly one.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let (command, number) = match *bytes {
            [0x83, 0x74, 0x02, 0x67, high, low, 0, 0] => ([high, low], [0; 4]),
            [0x83, 0x74, 0x02, 0x67, high, low, 0, 4, a, b, c, d] => ([high, low], [a, b, c, d]),
            _ => return None,
        };
        Some(Self {
            command: u16::from_be_bytes(command),
            number: u32::from_be_bytes(number),
        })
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Header {
    pub(crate) kind: u32,
    /// Counts the writes of a connection. In a hello, whether the sender resolves conflicts.
    pub(crate) number: u32,
    len: u32,
    checksum: u32,
}

impl Header {
    pub(crate) fn new(kind: u32, number: u32) -> Self {
        Self {
            kind,
            number,
            ..Self::default()
        }
    }

    pub(crate) fn as_bytes(&self) -> &[u8; size_of::<Self>()] {
        // SAFETY: A header has no padding.
        unsafe { &*core::ptr::from_ref(self).cast() }
    }

    pub(crate) fn as_mut_bytes(&mut self) -> &mut [u8; size_of::<Self>()] {
        // SAFETY: A header has no padding, and any bytes are one.
        unsafe { &mut *core::ptr::from_mut(self).cast() }
    }
}

/// Marsaglia's xorshift.
fn random(state: &mut u64) -> u64 {
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    *state
}

impl Connection {
    /// Sends a write of 512 bytes to 256 KiB, whose size, alignment and contents follow from its number.
    pub(crate) fn send_write(&self, buffer: &mut Pages, number: u32) -> Result {
        let mut state = 0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(u64::from(number) + 1);
        let mut pick =
            |choices: &[usize]| choices[(random(&mut state) >> 8) as usize % choices.len()];
        let len = 512 * pick(&[1, 3, 8, 8, 8, 9, 16, 64, 135, 512]);
        let mut offset = pick(&[0, 0, 0, 512]);
        let zero_copy = pick(&[0, 1, 1]) == 1;

        let (mut pages, mut vectors) = (KVec::new(), KVec::new());
        let mut header = Header::new(WRITE, number);
        while (header.len as usize) < len {
            let mut page = Pages::new(0)?;
            let size = (len - header.len as usize).min(PAGE_SIZE - offset);
            let bytes = &mut page.bytes()[offset..][..size];
            for word in bytes.chunks_exact_mut(8) {
                word.copy_from_slice(&random(&mut state).to_le_bytes());
            }
            header.checksum = crc32(header.checksum, bytes);
            header.len += size as u32;
            let vector = bio_vec {
                bv_page: page.as_ptr(),
                bv_len: size as u32,
                bv_offset: offset as u32,
            };
            vectors.push(vector, GFP_KERNEL)?;
            pages.push(page, GFP_KERNEL)?;
            offset = 0;
        }
        self.transport
            .send(DATA, buffer, header.as_bytes(), c::MSG_MORE)?;
        let result = self.transport.send_bio(
            &mut vectors,
            if zero_copy { c::MSG_SPLICE_PAGES } else { 0 },
        );
        // A transport that has neither copied the bytes nor taken references will send rubbish.
        if !zero_copy {
            pages.iter_mut().for_each(|page| page.bytes().fill(0xee));
        }
        result
    }

    pub(crate) fn receive_header(&self, kind: u32) -> Result<Header> {
        let mut header = Header::default();
        match self
            .transport
            .receive(header.as_mut_bytes(), c::MSG_DONTWAIT)
        {
            Err(EAGAIN) => self.transport.receive(header.as_mut_bytes(), 0),
            result => result,
        }?;
        if header.kind != kind {
            breach("the data stream is out of step");
            return Err(EIO);
        }
        Ok(header)
    }

    /// Receives and checks a write: mostly into bios, but now and then in odd pieces, as a read reply.
    pub(crate) fn receive_write(&self, number: u32) -> Result {
        let header = self.receive_header(WRITE)?;
        let (mut checksum, mut left) = (0, header.len as usize);
        if number % 5 == 4 {
            let mut page = Pages::new(0)?;
            while left > 0 {
                let piece = &mut page.bytes()[..left.min(3584)];
                self.transport.receive(piece, c::CALLER_BUFFER)?;
                (checksum, left) = (crc32(checksum, piece), left - piece.len());
            }
        } else {
            let mut list = BioList::new();
            let result = self.transport.receive_bios(&mut list, left);
            for (mut pages, len) in list {
                checksum = crc32(checksum, pages.bytes().get(..len).unwrap_or_default());
                self.release(pages);
            }
            result?;
        }
        if (header.number, header.checksum) != (number, checksum) {
            breach("a write has arrived out of order or with a wrong checksum");
            return Err(EIO);
        }
        Ok(())
    }
}
