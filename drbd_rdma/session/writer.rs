// SPDX-License-Identifier: GPL-2.0-only

//! DRBD's sends.

use super::{
    End,
    Session,
    State, //
};
use drbd::{
    Hint,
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
use proto::Stream;
use support::{
    compat::ENOTCONN,
    time, //
};

impl Session {
    /// Whether a send could succeed. This does not sleep.
    pub(crate) fn takes_sends(&self) -> bool {
        self.in_use.load(Relaxed) && self.is_connected()
    }

    /// Queues all of `payload`. Half a packet cannot be taken back, so a failure ends the session.
    pub(crate) fn send(
        &self,
        stream: Stream,
        payload: &mut Payload<'_>,
        sender: &Sending<'_>,
    ) -> Result {
        // DRBD's sender goes on offering what the last connection could not take. That must neither
        // reach the peer, nor end this session.
        if !self.in_use.load(Relaxed) {
            return Err(ENOTCONN);
        }
        let mut state = self.state.lock();
        let mut result = self.write(&mut state, stream, payload, sender);
        if result.is_ok() && payload.remaining() > 0 {
            sender.set_congested(true);
            result = self.write_slowly(&mut state, stream, payload, sender);
            sender.set_congested(false);
        }
        result.inspect_err(|_| self.end(&mut state, End::Failed))
    }

    fn write(
        &self,
        state: &mut State,
        stream: Stream,
        payload: &mut Payload<'_>,
        sender: &Sending<'_>,
    ) -> Result {
        let traffic = state.live()?;
        traffic.write(stream, payload)?;
        let more = sender.more() || traffic.corked;
        traffic.hold(
            stream,
            stream == Stream::Data && more && payload.remaining() == 0,
        );
        self.pump(state);
        Ok(())
    }

    /// Waits for room again and again, for as long as some comes or DRBD wants to go on.
    fn write_slowly(
        &self,
        state: &mut MutexGuard<'_, State>,
        stream: Stream,
        payload: &mut Payload<'_>,
        sender: &Sending<'_>,
    ) -> Result {
        if !sender.may_wait() {
            return Err(EAGAIN);
        }
        let timeout = || time::to_jiffies(self.send_timeout.get().unwrap_or_default());
        let mut left = timeout();
        while payload.remaining() > 0 {
            left = match self.writable.wait_interruptible_timeout(state, left) {
                CondVarTimeoutResult::Woken { jiffies } => jiffies,
                CondVarTimeoutResult::Timeout if sender.timed_out() => return Err(EAGAIN),
                CondVarTimeoutResult::Timeout => timeout(),
                CondVarTimeoutResult::Signal { .. } => return Err(EINTR),
            };
            let before = payload.remaining();
            self.write(state, stream, payload, sender)?;
            if payload.remaining() < before {
                left = timeout();
            }
        }
        Ok(())
    }

    /// Takes a hint about the data stream.
    pub(crate) fn hint(&self, hint: Hint) {
        let mut state = self.state.lock();
        let Ok(traffic) = state.live() else { return };
        traffic.corked = hint == Hint::Cork || (hint == Hint::Push && traffic.corked);
        if hint != Hint::Cork {
            traffic.hold(Stream::Data, false);
            self.pump(&mut state);
        }
    }
}
