// SPDX-License-Identifier: GPL-2.0-only

//! The job that runs a path's [`Dialler`], for one session.

use super::{
    manager::{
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
    ConnectionManager,
    Dialler,
    Input, //
};
use rdma::{
    state::Connecting,
    Id, //
};
use support::{
    executor::{
        Job,
        Next,
        Waker, //
    },
    Net, //
};

/// Starts a path. It goes on until the path is handed to another connector, or to none.
pub(crate) fn start(
    services: &Services,
    net: Net,
    shared: &Arc<SharedSession>,
    path: &Arc<Path>,
) -> Result {
    let job = services.setup.reserve()?;
    let mailbox = Mailbox::new(job.waker())?;
    path.hand_to(Some(mailbox.clone()));
    let connector = Connector {
        dialler: Dialler::default(),
        manager: Manager {
            services: services.clone(),
            net,
            shared: shared.clone(),
            path: path.clone(),
            mailbox,
            subscription: None,
            device: None,
        },
    };
    job.start(connector).inspect_err(|_| path.hand_to(None))
}

struct Connector {
    dialler: Dialler<Resolving, Id<Connecting>>,
    manager: Manager,
}

impl Job for Connector {
    fn run(&mut self, _: &Waker) -> Next {
        let Self { dialler, manager } = self;
        if manager.mailbox.is_stopped() {
            dialler.stop(manager);
            return Next::Done;
        }
        if let Some(error) = manager.mailbox.take_loss() {
            dialler.handle(manager, Input::Lost(error));
        }
        dialler.handle(manager, Input::Progress);
        if manager.shared.is_over() {
            dialler.stop(manager);
            // The peer's next session must not be answered by this one.
            manager.subscription = None;
            return Next::Woken;
        }
        if let Some(request) = manager.mailbox.take_request() {
            dialler.handle(manager, Input::Request(request));
        }
        dialler.handle(manager, Input::Timer);
        (dialler.deadline()).map_or(Next::Woken, |due| Next::After(due.since(manager.now())))
    }
}
