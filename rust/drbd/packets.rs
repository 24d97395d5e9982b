// SPDX-License-Identifier: GPL-2.0-only

//! Finds the packets in the control stream, so that DRBD gets only whole ones that it can take.
//!
//! DRBD 9.3.3's own parser has two faults that a peer can reach before it has authenticated itself:
//!
//! - It looks a command up in a table that has empty slots. An empty slot expects no payload, and
//!   its handler is a null pointer.
//! - It keeps the start of a split packet in a store that is shorter than some packets.
//!
//! This file uses nothing of the kernel's, and is tested on the host.

use core::ops::RangeInclusive;

/// The commands that DRBD 9.3.3 has, with the unused numbers among them. Later ones are beyond the
/// end of its table, so it refuses them by itself, and a later DRBD may need them.
const KNOWN_COMMANDS: [RangeInclusive<u16>; 4] =
    [0..=0x59, 0x100..=0x100, 0xfff1..=0xfff2, 0xfffe..=0xfffe];

/// `P_PING` and `P_PING_ACK` are the only control packets that have no payload.
const EMPTY_COMMANDS: [u16; 2] = [0x13, 0x14];

/// The control stream has a packet that is malformed, or that DRBD has no handler for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadPacket;

struct Header {
    len: usize,
    command: u16,
    payload: u32,
}

impl Header {
    /// Reads the header at the start of `bytes`, unless more bytes are needed for that. A ping can
    /// come before the nodes have agreed on a version, so each of DRBD's three formats is taken.
    fn parse(bytes: &[u8]) -> Result<Option<Self>, BadPacket> {
        let (len, command, payload) = match *bytes {
            // `struct p_header100`: magic, volume, command, length and padding.
            [0x86, 0x20, 0xec, 0x20, _, _, c0, c1, l0, l1, l2, l3, _, _, _, _, ..] => {
                (16, [c0, c1], [l0, l1, l2, l3])
            }
            [0x86, 0x20, 0xec, 0x20, ..] => return Ok(None),
            // `struct p_header95` and `struct p_header80`: magic, command and length.
            [0x83, 0x5a, c0, c1, l0, l1, l2, l3, ..] => (8, [c0, c1], [l0, l1, l2, l3]),
            [0x83, 0x74, 0x02, 0x67, c0, c1, l0, l1, ..] => (8, [c0, c1], [0, 0, l0, l1]),
            _ if bytes.len() < 8 => return Ok(None),
            _ => return Err(BadPacket),
        };
        Ok(Some(Self {
            len,
            command: u16::from_be_bytes(command),
            payload: u32::from_be_bytes(payload),
        }))
    }

    /// Whether this may reach an empty slot of DRBD's table. With a payload it cannot: DRBD compares
    /// the length first.
    fn may_lack_a_handler(&self) -> bool {
        let known = |commands: &RangeInclusive<u16>| commands.contains(&self.command);
        self.payload == 0
            && !EMPTY_COMMANDS.contains(&self.command)
            && KNOWN_COMMANDS.iter().any(known)
    }
}

/// The length of the packet at the start of `bytes`, if all of it is there.
fn whole_packet(bytes: &[u8], longest: usize) -> Result<Option<usize>, BadPacket> {
    let Some(header) = Header::parse(bytes)? else {
        return Ok(None);
    };
    let len = header.len.saturating_add(header.payload as usize);
    if header.may_lack_a_handler() || len > longest {
        return Err(BadPacket);
    }
    Ok((len <= bytes.len()).then_some(len))
}

/// Joins the pieces of one connection's control stream into packets.
#[derive(Default)]
pub(crate) struct Assembler {
    /// How many bytes at the start of the store have not been delivered.
    held: usize,
}

impl Assembler {
    /// Adds the stream's next `bytes`, and passes on each run of whole packets. `store` must be the
    /// same in every call, and longer than a header. A packet that does not fit it is bad.
    ///
    /// The packets before a bad one are delivered, and none after it.
    pub(crate) fn feed(
        &mut self,
        store: &mut [u8],
        mut bytes: &[u8],
        mut deliver: impl FnMut(&mut [u8]),
    ) -> Result<(), BadPacket> {
        while !bytes.is_empty() {
            let longest = store.len();
            let room = store.get_mut(self.held..).ok_or(BadPacket)?;
            let (piece, rest) = bytes.split_at(room.len().min(bytes.len()));
            room.split_at_mut(piece.len()).0.copy_from_slice(piece);
            (self.held, bytes) = (self.held + piece.len(), rest);

            let (filled, _) = store.split_at_mut(self.held);
            let mut whole = 0;
            let verdict = loop {
                match whole_packet(filled.split_at(whole).1, longest) {
                    Ok(Some(len)) => whole += len,
                    verdict => break verdict,
                }
            };
            if whole > 0 {
                deliver(filled.split_at_mut(whole).0);
                filled.copy_within(whole.., 0);
                self.held -= whole;
            }
            verdict?;
        }
        Ok(())
    }
}
