// SPDX-License-Identifier: GPL-2.0-only

//! DRBD's sends, and their waits for room.

use super::session::{
    Session,
    SharedSession, //
};
use crate::error::to_kernel;
use drbd::{
    Payload,
    Sending, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        CondVarTimeoutResult,
        MutexGuard, //
    }, //
};
use proto::{
    Stream,
    WriteError, //
};
use support::{
    compat::{
        ECONNRESET,
        ENOTCONN, //
    },
    time, //
};

/// Queues all of `payload`. A failure ends the session.
pub(crate) fn send(
    shared: &SharedSession,
    stream: Stream,
    payload: &mut Payload<'_>,
    sender: &Sending<'_>,
) -> Result {
    // DRBD's sender goes on offering what the last connection could not take. That must neither
    // reach the peer, nor end this session.
    if !shared.handshake_begun.load(Relaxed) {
        return Err(ENOTCONN);
    }
    shared.with(|session| {
        let mut result = write(session, stream, payload, sender);
        if result.is_ok() && payload.remaining() > 0 {
            sender.set_congested(true);
            result = write_slowly(shared, session, stream, payload, sender);
            sender.set_congested(false);
        }
        result.inspect_err(|_| session.abort())
    })
}

fn write(
    session: &mut Session,
    stream: Stream,
    payload: &mut Payload<'_>,
    sender: &Sending<'_>,
) -> Result {
    (session.write(stream, payload, sender.more())).map_err(|error| match error {
        WriteError::NotConnected => ECONNRESET,
        WriteError::Driver(errno) => to_kernel(errno),
    })
}

/// Waits for room again and again, for as long as some comes or DRBD wants to go on.
fn write_slowly(
    shared: &SharedSession,
    session: &mut MutexGuard<'_, Session>,
    stream: Stream,
    payload: &mut Payload<'_>,
    sender: &Sending<'_>,
) -> Result {
    if !sender.may_wait() {
        return Err(EAGAIN);
    }
    let timeout = || time::to_jiffies(shared.send_timeout.get().unwrap_or_default());
    let mut left = timeout();
    while payload.remaining() > 0 {
        left = match shared.wait(&shared.writable, session, left) {
            CondVarTimeoutResult::Woken { jiffies } => jiffies,
            CondVarTimeoutResult::Timeout if sender.timed_out() => return Err(EAGAIN),
            CondVarTimeoutResult::Timeout => timeout(),
            CondVarTimeoutResult::Signal { .. } => return Err(EINTR),
        };
        let before = payload.remaining();
        write(session, stream, payload, sender)?;
        if payload.remaining() < before {
            left = timeout();
        }
    }
    Ok(())
}
