// SPDX-License-Identifier: GPL-2.0-only

//! How others reach the job that connects a path.

use kernel::{
    prelude::*,
    static_lock_class,
    sync::Arc, //
};
use proto::PathError;
use rdma::{
    state::Requested,
    Id, //
};
use support::{
    executor::Waker,
    gfp,
    SpinLockBh,
    Thread, //
};

#[derive(Default)]
struct Mail {
    stopped: bool,
    request: Option<Id<Requested>>,
    loss: Option<PathError>,
}

/// Holds the peer's latest request and the loss of the lane, until the connector takes them.
#[pin_data]
pub(crate) struct Mailbox {
    waker: Waker,
    #[pin]
    mail: SpinLockBh<Mail>,
}

impl Mailbox {
    pub(crate) fn new(thread: Thread, waker: Waker) -> Result<Arc<Self>> {
        let mailbox = pin_init!(Self {
            waker,
            mail <- SpinLockBh::new(Mail::default(), c"drbd_rdma::mail", static_lock_class!()),
        });
        Arc::pin_init(mailbox, gfp(thread)?)
    }

    /// Wakes the connector.
    pub(crate) fn waker(&self) -> &Waker {
        &self.waker
    }

    fn change<T>(&self, change: impl FnOnce(&mut Mail) -> T) -> T {
        let result = change(&mut self.mail.lock());
        self.waker.wake();
        result
    }

    /// A request from the peer. It replaces, and so rejects, one that is still waiting.
    pub(crate) fn put_request(&self, request: Id<Requested>) {
        self.change(|mail| mail.request = (!mail.stopped).then_some(request));
    }

    pub(crate) fn take_request(&self) -> Option<Id<Requested>> {
        self.mail.lock().request.take()
    }

    /// The session has dropped the path's lane. Returns false if the connector has been stopped, and
    /// so will never take the loss.
    pub(crate) fn put_loss(&self, error: PathError) -> bool {
        self.change(|mail| {
            mail.loss = mail.loss.or((!mail.stopped).then_some(error));
            !mail.stopped
        })
    }

    pub(crate) fn take_loss(&self) -> Option<PathError> {
        self.mail.lock().loss.take()
    }

    /// Tells the connector to end.
    pub(crate) fn stop(&self) {
        self.change(|mail| (mail.stopped, mail.request) = (true, None));
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.mail.lock().stopped
    }
}
