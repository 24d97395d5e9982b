// SPDX-License-Identifier: GPL-2.0-only

//! A lane: the queue pair that a path contributes to a session.

use super::outbox::{
    Outgoing,
    Tail, //
};
use crate::{
    cause::Cause,
    connector::Mailbox,
    path::Path, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use proto::{
    Kind,
    Plan,
    Send,
    Violation,
    SMALL, //
};
use rdma::{
    Connection,
    Message,
    MAX_BYTES, //
};
use support::{
    gfp,
    Deque, //
};

// A control message can still be on its way on one lane when it has been delivered on another and
// its memory is reused. That is only safe because each lane has its own copy.
static_assert!(SMALL <= MAX_BYTES);

/// The smallest MTU that RoCE has on Ethernet. A message up to this size says nothing about the MTU.
const SAFE_SIZE: usize = 1024;

pub(super) struct Lane {
    pub(super) connection: Connection,
    pub(super) path: Arc<Path>,
    pub(super) mailbox: Arc<Mailbox>,
    /// What is in the send queue, and how long each message is.
    posted: Deque<(Send, usize)>,
    /// Whether a chain is being built and, if so, whether it holds blocks.
    pub(super) chain: Option<bool>,
    /// Why we have closed the connection, if we have.
    cause: Option<Cause>,
    /// For how many more ticks the lane of a removed path may wait for its sends.
    pub(super) leaving: Option<u32>,
    large_posted: bool,
    large_sent: bool,
}

impl Lane {
    pub(super) fn new(
        connection: Connection,
        plan: &Plan,
        path: Arc<Path>,
        mailbox: Arc<Mailbox>,
    ) -> Result<KBox<Self>> {
        let lane = Self {
            connection,
            path,
            mailbox,
            posted: Deque::new(plan.send_queue)?,
            chain: None,
            cause: None,
            leaving: None,
            large_posted: false,
            large_sent: false,
        };
        Ok(KBox::new(lane, gfp()?)?)
    }

    pub(super) fn close(&mut self, cause: Cause) {
        if self.connection.status().is_ok() {
            self.cause = Some(cause);
            self.connection.close();
        }
    }

    /// Closes the lane for a violation, which outranks whatever else has happened to it.
    pub(super) fn condemn(&mut self, violation: Violation) {
        self.cause = Some(violation.into());
        self.connection.close();
    }

    pub(super) fn is_condemned(&self) -> bool {
        matches!(self.cause, Some(Cause::Violation(_)))
    }

    /// Why the connection has ended, if it has.
    pub(super) fn cause(&self) -> Option<Cause> {
        self.cause
            .or(self.connection.status().err().map(Cause::from))
    }

    /// Whether the lane has never got a large message through, though it has tried.
    pub(super) fn suspects_mtu(&self) -> bool {
        self.large_posted && !self.large_sent
    }

    fn stage(&mut self, send: Send, len: usize, message: &Message<'_>, signal: bool) -> Result {
        self.posted.push((send, len)).map_err(|_| ENOSPC)?;
        self.chain.get_or_insert(false);
        self.large_posted |= len > SAFE_SIZE;
        self.connection.send(message, signal)
    }

    /// Stages a grant or a probe.
    pub(super) fn stage_own(&mut self, send: Send, signal: bool) -> Result {
        let Send::Grant(grant) = send else {
            return self.stage(send, 0, &Message::Probe, signal);
        };
        let body = grant.encode();
        let message = Message::Send {
            immediate: Kind::Grant.encode(),
            fragments: &[],
            bytes: &[&body],
        };
        self.stage(send, body.len(), &message, signal)
    }

    /// Stages a message of a log, with `credits` at its end.
    pub(super) fn stage_payload(
        &mut self,
        send: Send,
        kind: Kind,
        body: &Outgoing,
        credits: &[u8],
        signal: bool,
    ) -> Result {
        let tail = body.tail.bytes().get(..body.packer.tail()).ok_or(EINVAL)?;
        let (shared, copied) = match &body.tail {
            Tail::Data(page) if tail.len() + credits.len() > MAX_BYTES => {
                (Some(page.share(0..tail.len())?), &[][..])
            }
            _ => (None, tail),
        };
        let message = Message::Send {
            immediate: kind.encode(),
            fragments: &[&body.blocks, shared.as_slice()],
            bytes: &[copied, credits],
        };
        if !body.blocks.is_empty() {
            self.chain = Some(true);
        }
        self.stage(send, body.packer.len() + credits.len(), &message, signal)
    }

    /// The oldest request has completed: tells what it was.
    pub(super) fn complete(&mut self) -> Option<Send> {
        let (send, len) = self.posted.pop()?;
        self.large_sent |= len > SAFE_SIZE;
        if send != Send::Probe {
            self.path.counters.sent_messages.add(1);
            self.path.counters.sent_bytes.add(len);
        }
        Some(send)
    }
}
