// SPDX-License-Identifier: GPL-2.0-only

//! DRBD's sends, and their waits for room.

use super::session::SharedSession;
use crate::error::to_kernel;
use drbd::{
    Payload,
    Sending, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        CondVarTimeoutResult, //
    }, //
};
use proto::{
    Stream,
    WriteError,
    Written, //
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
    let mut congested = false;
    let result = write_all(shared, stream, payload, sender, &mut congested);
    if congested {
        sender.set_congested(false);
    }
    result.inspect_err(|_| shared.with(|session| session.abort()))
}

fn error_of(error: WriteError) -> Error {
    match error {
        WriteError::NotConnected => ECONNRESET,
        WriteError::Driver(errno) => to_kernel(errno),
    }
}

/// Writes in turns, between which others get the lock. It waits for room again and again, for as
/// long as some comes or DRBD wants to go on.
fn write_all(
    shared: &SharedSession,
    stream: Stream,
    payload: &mut Payload<'_>,
    sender: &Sending<'_>,
    congested: &mut bool,
) -> Result {
    // What is left of the timeout, once a wait has used some.
    let mut left = None;
    loop {
        let waited = shared.with(|session| {
            let before = payload.remaining();
            let written = session
                .write(stream, payload, sender.more())
                .map_err(error_of)?;
            left = left.filter(|_| payload.remaining() == before);
            match written {
                Written::All | Written::Turn => return Ok(None),
                Written::Blocked if !sender.may_wait() => return Err(EAGAIN),
                Written::Blocked => {}
            }
            *congested = true;
            sender.set_congested(true);
            let timeout = || time::to_jiffies(shared.send_timeout.get().unwrap_or_default());
            Ok(Some(shared.wait(
                &shared.writable,
                session,
                left.unwrap_or_else(timeout),
            )))
        })?;
        left = match waited {
            None if payload.remaining() == 0 => return Ok(()),
            Some(CondVarTimeoutResult::Woken { jiffies }) => Some(jiffies),
            Some(CondVarTimeoutResult::Timeout) if sender.timed_out() => return Err(EAGAIN),
            Some(CondVarTimeoutResult::Timeout) | None => None,
            Some(CondVarTimeoutResult::Signal { .. }) => return Err(EINTR),
        };
    }
}
