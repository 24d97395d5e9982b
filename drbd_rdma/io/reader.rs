// SPDX-License-Identifier: GPL-2.0-only

//! DRBD's receives, and their waits for data. [`proto::Reader`] keeps the place in the stream.

use super::{
    memory::Kernel,
    session::{
        SharedSession,
        Waiter, //
    }, //
};
use drbd::{
    Bios,
    ReceiveError,
    Sink, //
};
use kernel::{
    prelude::*,
    sync::CondVarTimeoutResult, //
};
use proto::{
    timeouts::THROTTLED,
    End,
    Stream, //
};
use support::{
    compat::ECONNRESET,
    time,
    Thread, //
};

type Incoming = proto::Incoming<Kernel>;

/// Recycles the message that has been read, and takes the next.
fn next_message(
    shared: &SharedSession,
    done: Option<Incoming>,
    wait: bool,
) -> Result<Incoming, ReceiveError> {
    shared.with(|session| {
        if let Some(done) = done {
            session.recycle(done);
        }
        let mut left = shared
            .receive_timeout
            .get()
            .map_or(c_ulong::MAX, time::to_jiffies);
        loop {
            if let Some(message) = session.take(Stream::Data) {
                return Ok(message);
            }
            match session.outcome() {
                Some(End::ByPeer) => return Err(ReceiveError::Closed),
                Some(_) => return Err(ECONNRESET.into()),
                None if !wait || left == 0 => return Err(EAGAIN.into()),
                None => {}
            }
            left = match shared.wait(Waiter::Reader, session, left) {
                CondVarTimeoutResult::Woken { jiffies } => jiffies,
                CondVarTimeoutResult::Timeout => {
                    session.catch_up();
                    0
                }
                CondVarTimeoutResult::Signal { .. } => return Err(EINTR.into()),
            };
        }
    })
}

/// Like [`next_message`], for a receive that may have consumed bytes. It must not give `EAGAIN`,
/// which would tell DRBD that it can try again.
fn next_message_or_fail(
    shared: &SharedSession,
    done: Option<Incoming>,
) -> Result<Incoming, ReceiveError> {
    next_message(shared, done, true).map_err(|error| match error {
        ReceiveError::Failed(EAGAIN) => ETIMEDOUT.into(),
        _ => error,
    })
}

/// Fills `sink`. A request of up to a page is answered whole or not at all.
pub(crate) fn receive(
    shared: &SharedSession,
    sink: &mut Sink<'_>,
    wait: bool,
) -> Result<(), ReceiveError> {
    let mut reader = shared.reader.lock();
    reader.prefetch(sink.remaining(), &mut |done| {
        next_message(shared, done, wait)
    })?;
    while sink.remaining() > 0 {
        sink.write(reader.next(sink.remaining(), &mut |done| {
            next_message_or_fail(shared, done)
        })?);
    }
    Ok(())
}

/// Fills the bios of a write.
///
/// Full segments of our buffers go to DRBD as they are, and the lane gets DRBD's memory in return. So
/// our buffers never count against `max-buffers`, and no setting of that can starve the receive window.
pub(crate) fn receive_bios(
    thread: Thread,
    shared: &SharedSession,
    bios: &mut Bios<'_>,
) -> Result<(), ReceiveError> {
    let mut reader = shared.reader.lock();
    let source = &mut |done| next_message_or_fail(shared, done);
    let mut throttled = false;
    while bios.remaining() > 0 {
        reader.prefetch(1, source)?;
        let (len, wanted) = (reader.contiguous(), bios.remaining());
        let whole = reader.whole_segment(wanted);
        // Over its limit DRBD sleeps in every allocation. Then one large allocation and a copy
        // are cheaper than an exchange for each segment.
        let size = match throttled {
            true => wanted.next_power_of_two(),
            false => (whole.as_ref()).map_or(len.min(wanted), |(_, segment)| segment.size),
        };
        let start = time::now();
        let mut memory = bios.allocate(thread, size)?;
        let took = time::now().saturating_sub(start);
        if took >= THROTTLED {
            throttled = true;
            shared.throttled_ms.add(took.as_millis() as usize);
        }

        let exchanged = whole.map(|(buffer, at)| buffer.mapped.exchange(at.index, memory.page()));
        if exchanged == Some(Ok(())) {
            reader.skip_piece();
            bios.push_part(memory, len)?;
        } else {
            let bytes = memory.bytes_mut();
            let size = bytes.len().min(wanted);
            reader.read_exact(bytes.get_mut(..size).ok_or(EIO)?, source)?;
            bios.push(memory)?;
        }
    }
    Ok(())
}
