// SPDX-License-Identifier: GPL-2.0-only

//! DRBD's sends, and their waits for room.

use super::session::{
    SharedSession,
    Waiter, //
};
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
    timeouts::{
        CLOSE_PATIENCE,
        LINGER, //
    },
    Hint,
    NotConnected,
    Stream,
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

/// Sends what has been written, and waits until none of DRBD's pages is ahead of it in the queue.
///
/// DRBD pushes each packet of a two-phase commit. After DRBD commits a disconnect, it closes the
/// session. A close stops at the first of DRBD's pages that has not been posted, so a commit behind
/// such a page would be lost. This function waits with the timeouts of a close.
pub(crate) fn push(shared: &SharedSession) {
    let (deadline, patience) = (time::now() + LINGER, time::to_jiffies(CLOSE_PATIENCE));
    shared.with(|session| {
        session.hint(Hint::Push);
        while session.has_unposted_pages() && time::now() < deadline {
            match shared.wait(Waiter::Writer, session, patience) {
                CondVarTimeoutResult::Woken { .. } => session.hint(Hint::Push),
                CondVarTimeoutResult::Timeout | CondVarTimeoutResult::Signal { .. } => break,
            }
        }
    });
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
                .map_err(|NotConnected| ECONNRESET)?;
            left = left.filter(|_| payload.remaining() == before);
            match written {
                Written::All | Written::Turn => return Ok(None),
                Written::Blocked if !sender.may_wait() => return Err(EAGAIN),
                Written::Blocked if left == Some(0) => {
                    return Ok(Some(CondVarTimeoutResult::Timeout))
                }
                Written::Blocked => {}
            }
            *congested = true;
            sender.set_congested(true);
            let timeout = || time::to_jiffies(shared.send_timeout.get().unwrap_or_default());
            let limit = left.unwrap_or_else(timeout);
            Ok(Some(match shared.wait(Waiter::Writer, session, limit) {
                // The timeout counts only if what has arrived meanwhile makes no room.
                CondVarTimeoutResult::Timeout => {
                    session.catch_up();
                    CondVarTimeoutResult::Woken { jiffies: 0 }
                }
                waited => waited,
            }))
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
