// SPDX-License-Identifier: GPL-2.0-only

//! DRBD's receives. The data stream is read as plain bytes, wherever its messages end.

use super::{
    traffic::Incoming,
    End,
    Session, //
};
use core::{
    ops::Range,
    time::Duration, //
};
use drbd::{
    Bios,
    ReceiveError,
    Sink, //
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::CondVarTimeoutResult, //
};
use proto::{
    Piece,
    Stream, //
};
use support::{
    compat::ECONNRESET,
    time,
    Page, //
};

/// An allocation that takes this long has been slowed down by DRBD, which sleeps twice as long.
const THROTTLED: Duration = Duration::from_millis(50);

pub(super) struct Reader {
    message: Option<Incoming>,
    /// What is left of the message's current piece.
    piece: Piece,
    /// Gathers a request that spans pieces, so that it can be answered whole or not at all.
    stash: Page,
    stashed: Range<usize>,
}

impl Reader {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            message: None,
            piece: Piece {
                page: 0,
                range: 0..0,
            },
            stash: Page::new()?,
            stashed: 0..0,
        })
    }

    /// Moves on until the current piece has bytes.
    fn refill(&mut self, session: &Session, wait: bool) -> Result<(), ReceiveError> {
        while self.piece.range.is_empty() {
            match self.message.as_mut().and_then(Incoming::next_piece) {
                Some(piece) => self.piece = piece,
                None => self.message = Some(session.next_message(self.message.take(), wait)?),
            }
        }
        Ok(())
    }

    /// Consumes up to `most` bytes of the current piece.
    fn consume<'a>(message: &'a Option<Incoming>, piece: &mut Piece, most: usize) -> &'a [u8] {
        let bytes = message
            .as_ref()
            .map_or(&[][..], |message| message.bytes(piece));
        let bytes = bytes.get(..most).unwrap_or(bytes);
        piece.range.start += bytes.len();
        bytes
    }

    /// Consumes the stream's next bytes: at least one, and up to `most`.
    fn next(&mut self, session: &Session, most: usize) -> Result<&[u8], ReceiveError> {
        if !self.stashed.is_empty() {
            let start = self.stashed.start;
            self.stashed.start += most.min(self.stashed.len());
            return Ok(self
                .stash
                .bytes()
                .get(start..self.stashed.start)
                .ok_or(EIO)?);
        }
        self.refill(session, true)?;
        Ok(Self::consume(&self.message, &mut self.piece, most))
    }

    /// Makes sure that `wanted` bytes, at most a page, can be consumed without waiting.
    fn gather(&mut self, session: &Session, wanted: usize, wait: bool) -> Result<(), ReceiveError> {
        while self.stashed.len() < wanted {
            self.refill(session, wait)?;
            if self.stashed.len() + self.piece.range.len() >= wanted {
                break;
            }
            let stash = self.stash.bytes_mut();
            stash.copy_within(self.stashed.clone(), 0);
            let (have, bytes) = (
                self.stashed.len(),
                Self::consume(&self.message, &mut self.piece, wanted),
            );
            stash
                .get_mut(have..have + bytes.len())
                .ok_or(EIO)?
                .copy_from_slice(bytes);
            self.stashed = 0..have + bytes.len();
        }
        Ok(())
    }

    /// Swaps `page` for the stream's next page, if that has arrived as a whole one.
    fn flip(&mut self, page: &mut Page) -> bool {
        let whole = self.stashed.is_empty() && self.piece.range == (0..PAGE_SIZE);
        let message = self.message.as_mut().filter(|_| whole);
        let flipped =
            message.is_some_and(|message| message.buffer.exchange(self.piece.page, page).is_ok());
        if flipped {
            self.piece.range = 0..0;
        }
        flipped
    }

    fn copy(&mut self, session: &Session, mut out: &mut [u8]) -> Result<(), ReceiveError> {
        while !out.is_empty() {
            let bytes = self.next(session, out.len())?;
            let (filled, rest) = out.split_at_mut_checked(bytes.len()).ok_or(EIO)?;
            filled.copy_from_slice(bytes);
            out = rest;
        }
        Ok(())
    }
}

impl Session {
    /// Returns the buffer of the message that has been read, and takes the next.
    fn next_message(&self, done: Option<Incoming>, wait: bool) -> Result<Incoming, ReceiveError> {
        let mut state = self.state.lock();
        if let (Some(done), Some(traffic)) = (done, &mut state.traffic) {
            traffic.recycle(Stream::Data, done.buffer);
            self.pump(&mut state);
        }
        let mut left = self
            .receive_timeout
            .get()
            .map_or(c_ulong::MAX, time::to_jiffies);
        loop {
            if let Some(message) = state
                .traffic
                .as_mut()
                .and_then(|traffic| traffic.take(Stream::Data))
            {
                return Ok(message);
            }
            match state.outcome() {
                Some(End::ByPeer) => return Err(ReceiveError::Closed),
                Some(_) => return Err(ECONNRESET.into()),
                None if !wait || left == 0 => return Err(EAGAIN.into()),
                None => {}
            }
            left = match self.readable.wait_interruptible_timeout(&mut state, left) {
                CondVarTimeoutResult::Woken { jiffies } => jiffies,
                CondVarTimeoutResult::Timeout => 0,
                CondVarTimeoutResult::Signal { .. } => return Err(EINTR.into()),
            };
        }
    }

    pub(crate) fn receive(&self, sink: &mut Sink<'_>, wait: bool) -> Result<(), ReceiveError> {
        let mut reader = self.reader.lock();
        reader.gather(self, sink.remaining().min(PAGE_SIZE), wait)?;
        while sink.remaining() > 0 {
            sink.write(reader.next(self, sink.remaining()).map_err(past_return)?);
        }
        Ok(())
    }

    /// Whole pages go to DRBD as they are, and the buffer gets DRBD's page in return. So our buffers
    /// never count against `max-buffers`, and no setting of that can starve the receive window.
    pub(crate) fn receive_bios(&self, bios: &mut Bios<'_>) -> Result<(), ReceiveError> {
        let mut reader = self.reader.lock();
        let mut throttled = false;
        while bios.remaining() > 0 {
            reader.gather(self, 1, true).map_err(past_return)?;
            // Over its limit DRBD sleeps in every allocation, so then one copy beats many flips.
            let size = if throttled {
                bios.remaining().next_power_of_two()
            } else {
                PAGE_SIZE
            };
            let start = time::now();
            let mut memory = bios.allocate(size)?;
            throttled |= time::now().saturating_sub(start) >= THROTTLED;
            if !(bios.remaining() >= PAGE_SIZE
                && memory.single().is_some_and(|page| reader.flip(page)))
            {
                let bytes = memory.bytes_mut();
                let size = bytes.len().min(bios.remaining());
                reader
                    .copy(self, bytes.get_mut(..size).ok_or(EIO)?)
                    .map_err(past_return)?;
            }
            bios.push(memory)?;
        }
        Ok(())
    }
}

/// `EAGAIN` tells DRBD that it may try again, which it cannot once bytes have been consumed.
fn past_return(error: ReceiveError) -> ReceiveError {
    match error {
        ReceiveError::Failed(EAGAIN) => ETIMEDOUT.into(),
        _ => error,
    }
}
