// SPDX-License-Identifier: GPL-2.0-only

//! One DRBD connection, as DRBD sees it.

use crate::{
    connector::Connector,
    log::{
        Level,
        Tag, //
    },
    path::Path,
    session::{
        self,
        Session, //
    },
    Services, //
};
use core::{
    fmt,
    time::Duration, //
};
use drbd::{
    Bios,
    Connecting,
    Control,
    Hint,
    Payload,
    ReceiveError,
    Role,
    Sending,
    Settings,
    Sink,
    Stats, //
};
use kernel::{
    new_mutex,
    new_spinlock,
    prelude::*,
    sync::{
        Arc,
        Mutex,
        SpinLock, //
    }, //
};
use proto::{
    DeviceLimits,
    Stream, //
};
use support::{
    compat::{
        EDESTADDRREQ,
        ENOTCONN,
        EOPNOTSUPP, //
    },
    gfp, //
};

struct Configuration {
    settings: Settings,
    paths: KVec<Arc<Path>>,
}

pub(crate) struct Rdma {
    services: Services,
    configuration: Pin<KBox<Mutex<Configuration>>>,
    session: Pin<KBox<SpinLock<Option<Arc<Session>>>>>,
}

fn ours(stream: drbd::Stream) -> Stream {
    match stream {
        drbd::Stream::Data => Stream::Data,
        drbd::Stream::Control => Stream::Control,
    }
}

fn check(settings: &Settings) -> Result {
    if settings.tls {
        Tag::new(settings).say(
            Level::Error,
            format_args!("refusing 'tls yes': RDMA traffic would not be encrypted; use 'transport tcp' for that"),
        );
        return Err(EOPNOTSUPP);
    }
    Ok(())
}

impl Rdma {
    fn session(&self) -> Result<Arc<Session>> {
        self.session.lock().clone().ok_or(ENOTCONN)
    }

    /// Looks at the session without sleeping, and without becoming its last owner.
    fn peek<T>(&self, f: impl FnOnce(&Session) -> T) -> Option<T> {
        self.session.lock().as_deref().map(f)
    }

    fn start(&self, session: &Arc<Session>, path: &Arc<Path>) -> Result {
        // DRBD is about to remove a path whose namespace is going away.
        (path.drbd.net()).map_or(Ok(()), |net| {
            Connector::start(&self.services, net, session, path)
        })
    }
}

impl drbd::Transport for Rdma {
    const NAME: &'static CStr = c"rdma";
    type Context = Services;
    type Path = Arc<Path>;

    fn new(services: &Services, settings: &Settings) -> Result<Self> {
        check(settings)?;
        let configuration = Configuration {
            settings: *settings,
            paths: KVec::new(),
        };
        Ok(Self {
            services: services.clone(),
            configuration: KBox::pin_init(
                new_mutex!(configuration, "drbd_rdma::configuration"),
                gfp()?,
            )?,
            session: KBox::pin_init(new_spinlock!(None, "drbd_rdma::current"), gfp()?)?,
        })
    }

    fn reconfigure(&self, settings: &Settings) -> Result {
        check(settings)?;
        let old = core::mem::replace(&mut self.configuration.lock().settings, *settings);
        let Ok(session) = self.session() else {
            return Ok(());
        };
        if old != *settings
            && !session.restart_unless_joined()
            && session::buffers(&old) != session::buffers(settings)
        {
            let tag = Tag::new(settings);
            tag.say(
                Level::Info,
                format_args!("the new buffer sizes apply from the next connect"),
            );
        }
        session.set_send_timeout(settings.timeout);
        Ok(())
    }

    fn add_path(&self, path: drbd::Path) -> Result<Arc<Path>> {
        let mut configuration = self.configuration.lock();
        let path = Path::new(path, Tag::new(&configuration.settings))?;
        configuration.paths.reserve(1, gfp()?)?;
        if let Ok(session) = self.session() {
            self.start(&session, &path)?;
        }
        configuration.paths.push_within_capacity(path.clone())?;
        Ok(path)
    }

    fn may_remove_path(&self, path: &Arc<Path>) -> bool {
        let configuration = self.configuration.lock();
        !path.is_up()
            || configuration
                .paths
                .iter()
                .any(|other| !Arc::ptr_eq(other, path) && other.is_up())
    }

    fn remove_path(&self, path: Arc<Path>) {
        let mut configuration = self.configuration.lock();
        configuration
            .paths
            .retain(|other| !Arc::ptr_eq(other, &path));
        path.hand_to(None);
    }

    fn prepare_connect(&self, control: Control) -> Result {
        self.close();
        let Configuration { settings, paths } = &*self.configuration.lock();
        if paths.is_empty() {
            return Err(EDESTADDRREQ);
        }
        let limits = paths
            .iter()
            .fold(DeviceLimits::NONE, |limits, path| limits.and(path.limits()));
        // Any other error would make DRBD give up for good, and memory may be back in a second.
        let session =
            Session::start(&self.services, settings, limits, control).map_err(|_| EAGAIN)?;
        *self.session.lock() = Some(session.clone());
        paths
            .iter()
            .try_for_each(|path| self.start(&session, path))
            .map_err(|_| EAGAIN)
    }

    fn connect(&self, waiter: &Connecting<'_>) -> Result<Role> {
        let terms = self
            .session()?
            .wait_until_joined(|| waiter.should_abort())?;
        Ok(if terms.resolver {
            Role::Resolver
        } else {
            Role::Follower
        })
    }

    fn close(&self) {
        let session = self.session.lock().take();
        session.inspect(|session| session.close());
        self.configuration
            .lock()
            .paths
            .iter()
            .for_each(|path| path.hand_to(None));
    }

    fn send(
        &self,
        stream: drbd::Stream,
        payload: &mut Payload<'_>,
        sender: &Sending<'_>,
    ) -> Result {
        self.session()?.send(ours(stream), payload, sender)
    }

    fn hint(&self, stream: drbd::Stream, hint: Hint) {
        // DRBD gathers control packets by itself.
        if let (drbd::Stream::Data, Ok(session)) = (stream, self.session()) {
            session.hint(hint);
        }
    }

    fn receive(&self, sink: &mut Sink<'_>, wait: bool) -> Result<(), ReceiveError> {
        self.session()?.receive(sink, wait)
    }

    fn receive_bios(&self, bios: &mut Bios<'_>) -> Result<(), ReceiveError> {
        self.session()?.receive_bios(bios)
    }

    fn set_timeout(&self, stream: drbd::Stream, timeout: Option<Duration>) {
        self.peek(|session| session.set_timeout(ours(stream), timeout));
    }

    fn is_connected(&self) -> bool {
        self.peek(Session::takes_sends) == Some(true)
    }

    fn stats(&self) -> Stats {
        self.peek(Session::stats).unwrap_or_default()
    }

    fn show(&self, out: &mut dyn fmt::Write) -> fmt::Result {
        let session = self.session().ok();
        writeln!(out, "implementation: rust")?;
        session
            .as_ref()
            .map_or(Ok(()), |session| session.show(out))?;
        for (index, path) in self.configuration.lock().paths.iter().enumerate() {
            writeln!(out, "\npath: {index}")?;
            path.show(out)?;
            match self.services.type_of_service {
                Some(tos) => writeln!(out, "tos: {tos}"),
                None => writeln!(out, "tos: default"),
            }?;
            session
                .as_ref()
                .map_or(Ok(()), |session| session.show_lane(path, out))?;
        }
        Ok(())
    }
}
