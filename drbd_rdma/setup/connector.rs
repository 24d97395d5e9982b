// SPDX-License-Identifier: GPL-2.0-only

//! The job that runs a path's [`Dialler`], for one session.

use super::{
    attempt::Attempt,
    manager::{
        Context,
        Manager,
        Resolving, //
    },
    services::Services, //
};
use crate::{
    io::session::SharedSession,
    mailbox::Mailbox,
    path::Path, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use proto::{
    timeouts::NAMESPACE,
    ConnectionManager,
    DialEvent,
    Dialler,
    Input,
    PathError,
    Protocol, //
};
use rdma::{
    state::Connecting,
    Id, //
};
use support::{
    executor::{
        Job,
        Next, //
    },
    Net,
    Thread, //
};

/// Starts a path's connector. It runs until the path is handed to another connector, or to none.
pub(crate) fn start(
    thread: Thread,
    services: &Services,
    net: Net,
    shared: &Arc<SharedSession>,
    path: &Arc<Path>,
) -> Result {
    let job = services.setup.reserve(thread)?;
    let mailbox = Mailbox::new(thread, job.waker())?;
    path.hand_to(thread, Some(mailbox.clone()));
    let connector = Connector {
        dialler: Dialler::default(),
        context: Context {
            services: services.clone(),
            net,
            shared: shared.clone(),
            path: path.clone(),
            mailbox,
            subscription: None,
            expected_protocol: Protocol::Native,
        },
    };
    job.start(thread, connector)
        .inspect_err(|_| path.hand_to(thread, None))
}

struct Connector {
    dialler: Dialler<Resolving, (Id<Connecting>, Attempt)>,
    context: Context,
}

impl Job for Connector {
    fn run(&mut self, thread: Thread) -> Next {
        let Self { dialler, context } = self;
        let manager = &mut Manager { thread, context };
        // A loss that has ended the session is counted, even if DRBD has closed that since.
        let stopped = manager.context.mailbox.is_stopped();
        if let Some(error) = manager.context.mailbox.take_loss() {
            dialler.handle(manager, Input::Lost(error));
        }
        if stopped {
            dialler.stop(manager);
            return Next::Done;
        }
        // Every id holds its namespace, which cannot give back its interfaces until we let go.
        if !manager.context.net.is_active() {
            dialler.stop(manager);
            manager.note(DialEvent::Down(PathError::NamespaceGone));
            manager.context.mailbox.stop();
            return Next::Done;
        }
        // The time is read first, so that an answer which has come by then beats the deadline.
        let now = manager.now();
        dialler.handle(manager, Input::Progress);
        if manager.context.shared.is_over() {
            dialler.stop(manager);
            // The peer's next session must not be answered by this one.
            manager.context.subscription = None;
            return Next::Woken;
        }
        if let Some(request) = manager.context.mailbox.take_request() {
            dialler.handle(manager, Input::Request(request));
        }
        if dialler.deadline().is_some_and(|due| due <= now) {
            dialler.handle(manager, Input::Timer);
        }
        let due = dialler.deadline().map(|due| due.since(manager.now()));
        let look = (manager.context.net != Net::initial()).then_some(NAMESPACE);
        ([due, look].into_iter().flatten().min()).map_or(Next::Woken, Next::After)
    }
}
