// SPDX-License-Identifier: GPL-2.0-only

//! One DRBD connection, as DRBD sees it: its settings, its paths, and its current session.

use crate::{
    diagnostics::{
        debugfs::{
            self,
            PathSection, //
        },
        log::Tag,
        messages::Notice, //
    },
    io::{
        poller,
        reader,
        session::SharedSession,
        writer, //
    },
    path::Path,
    setup::{
        connector,
        services::Services, //
    }, //
};
use core::{
    fmt,
    time::Duration, //
};
use drbd::{
    Bios,
    ConnectWait,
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
    page::PAGE_SIZE,
    prelude::*,
    static_lock_class,
    sync::{
        Arc,
        Mutex, //
    }, //
};
use proto::{
    Buffers,
    Config,
    DrbdTimeouts,
    PerStream,
    Seq,
    Sizes,
    Stream,
    Timeouts, //
};
use support::{
    compat::{
        SpinLockIrq,
        EDESTADDRREQ,
        ENOTCONN,
        EOPNOTSUPP, //
    },
    gfp,
    Thread, //
};

struct Configuration {
    settings: Settings,
    paths: KVec<Arc<Path>>,
}

pub(crate) struct Rdma {
    services: Services,
    configuration: Pin<KBox<Mutex<Configuration>>>,
    /// It is behind a spinlock because DRBD also asks about it where it cannot sleep.
    session: Pin<KBox<SpinLockIrq<Option<Arc<SharedSession>>>>>,
}

fn ours(stream: drbd::Stream) -> Stream {
    match stream {
        drbd::Stream::Data => Stream::Data,
        drbd::Stream::Control => Stream::Control,
    }
}

fn buffers(settings: &Settings) -> Buffers {
    Buffers {
        send: PerStream::new(settings.send_buffer, settings.control_send_buffer),
        receive: PerStream::new(settings.receive_buffer, settings.control_receive_buffer),
    }
}

fn timeouts(settings: &Settings) -> Timeouts {
    Timeouts::new(DrbdTimeouts {
        timeout: settings.timeout,
        ping_interval: settings.ping_interval,
        ping_timeout: settings.ping_timeout,
        connect_interval: settings.connect_interval,
    })
}

/// Starts a session with DRBD's settings.
pub(crate) fn start_session(
    thread: Thread,
    services: &Services,
    settings: &Settings,
    control: Control,
) -> Result<Arc<SharedSession>> {
    let config = Config {
        sizes: Sizes::new(buffers(settings), PAGE_SIZE),
        timeouts: timeouts(settings),
        check_page_size: services.parameters.check_page_size,
        first: Seq::FIRST,
    };
    #[cfg(testing)]
    let config = crate::testing::adjust_config(config, &services.parameters);
    poller::start(thread, &services.io, settings, config, control)
}

fn check(settings: &Settings) -> Result {
    if settings.tls {
        Tag::new(settings).say(Notice::Tls);
        return Err(EOPNOTSUPP);
    }
    Ok(())
}

impl Rdma {
    fn session(&self) -> Result<Arc<SharedSession>> {
        self.session.lock().clone().ok_or(ENOTCONN)
    }

    /// Looks at the session in any context. A clone could be the last, whose drop needs interrupts on.
    fn peek<T>(&self, f: impl FnOnce(&SharedSession) -> T) -> Option<T> {
        self.session.lock().as_deref().map(f)
    }

    fn start(&self, thread: Thread, session: &Arc<SharedSession>, path: &Arc<Path>) -> Result {
        // DRBD is about to remove a path whose namespace is going away.
        (path.drbd.net(thread)).map_or(Ok(()), |net| {
            connector::start(thread, &self.services, net, session, path)
        })
    }
}

impl drbd::Transport for Rdma {
    const NAME: &'static CStr = c"rdma";
    type Context = Services;
    type Path = Arc<Path>;

    fn new(thread: Thread, services: &Services, settings: &Settings) -> Result<Self> {
        check(settings)?;
        let configuration = Configuration {
            settings: *settings,
            paths: KVec::new(),
        };
        Ok(Self {
            services: services.clone(),
            configuration: KBox::pin_init(
                new_mutex!(configuration, "drbd_rdma::configuration"),
                gfp(thread)?,
            )?,
            session: KBox::pin_init(
                SpinLockIrq::new(None, c"drbd_rdma::current", static_lock_class!()),
                gfp(thread)?,
            )?,
        })
    }

    fn reconfigure(&self, _: Thread, settings: &Settings) -> Result {
        check(settings)?;
        let old = core::mem::replace(&mut self.configuration.lock().settings, *settings);
        let Ok(session) = self.session() else {
            return Ok(());
        };
        let stays = old != *settings && !session.with(|session| session.restart_unless_joined());
        if stays && buffers(&old) != buffers(settings) {
            Tag::new(settings).say(Notice::NewBufferSizes);
        }
        if stays && timeouts(&old).packet != timeouts(settings).packet {
            Tag::new(settings).say(Notice::NewPacketTimeout);
        }
        session.with(|session| session.set_timeouts(timeouts(settings)));
        session.set_send_timeout(settings.timeout);
        Ok(())
    }

    fn add_path(&self, thread: Thread, path: drbd::Path) -> Result<Arc<Path>> {
        let mut configuration = self.configuration.lock();
        let path = Path::new(thread, path, Tag::new(&configuration.settings))?;
        configuration.paths.reserve(1, gfp(thread)?)?;
        if let Ok(session) = self.session() {
            self.start(thread, &session, &path)?;
        }
        configuration.paths.push_within_capacity(path.clone())?;
        Ok(path)
    }

    fn may_remove_path(&self, thread: Thread, path: &Arc<Path>) -> bool {
        let configuration = self.configuration.lock();
        !path.is_up(thread)
            || configuration
                .paths
                .iter()
                .any(|other| !Arc::ptr_eq(other, path) && other.is_up(thread))
    }

    fn remove_path(&self, thread: Thread, path: Arc<Path>) {
        let mut configuration = self.configuration.lock();
        configuration
            .paths
            .retain(|other| !Arc::ptr_eq(other, &path));
        path.hand_to(thread, None);
    }

    fn prepare_connect(&self, thread: Thread, control: Control) -> Result {
        self.close(thread);
        let Configuration { settings, paths } = &*self.configuration.lock();
        if paths.is_empty() {
            return Err(EDESTADDRREQ);
        }
        // Any other error would make DRBD give up for good, and memory may be back in a second.
        let session =
            start_session(thread, &self.services, settings, control).map_err(|_| EAGAIN)?;
        *self.session.lock() = Some(session.clone());
        paths
            .iter()
            .try_for_each(|path| self.start(thread, &session, path))
            .map_err(|_| EAGAIN)
    }

    fn connect(&self, _: Thread, waiter: &ConnectWait<'_>) -> Result<Role> {
        let terms = self
            .session()?
            .wait_until_connected(|| waiter.should_abort())?;
        Ok(if terms.resolver {
            Role::Resolver
        } else {
            Role::Follower
        })
    }

    fn close(&self, thread: Thread) {
        let session = self.session.lock().take();
        session.inspect(|session| session.close(thread));
        self.configuration
            .lock()
            .paths
            .iter()
            .for_each(|path| path.hand_to(thread, None));
    }

    fn send(
        &self,
        _: Thread,
        stream: drbd::Stream,
        payload: &mut Payload<'_>,
        sender: &Sending<'_>,
    ) -> Result {
        let session = self.session()?;
        #[cfg(testing)]
        crate::testing::inject_control_packet(&session, ours(stream));
        writer::send(&session, ours(stream), payload, sender)
    }

    fn hint(&self, _: Thread, stream: drbd::Stream, hint: Hint) {
        let (drbd::Stream::Data, Ok(session)) = (stream, self.session()) else {
            return;
        };
        match hint {
            Hint::Cork => session.with(|session| session.hint(proto::Hint::Cork)),
            Hint::Uncork => session.with(|session| session.hint(proto::Hint::Uncork)),
            Hint::Push => writer::push(&session),
        }
    }

    fn receive(&self, _: Thread, sink: &mut Sink<'_>, wait: bool) -> Result<(), ReceiveError> {
        reader::receive(&*self.session()?, sink, wait)
    }

    fn receive_bios(&self, thread: Thread, bios: &mut Bios<'_>) -> Result<(), ReceiveError> {
        reader::receive_bios(thread, &*self.session()?, bios)
    }

    fn set_timeout(&self, stream: drbd::Stream, timeout: Option<Duration>) {
        self.peek(|session| session.set_timeout(ours(stream), timeout));
    }

    fn timeout(&self, stream: drbd::Stream) -> Option<Duration> {
        self.peek(|session| session.timeout(ours(stream)))?
    }

    fn is_connected(&self) -> bool {
        self.peek(SharedSession::takes_sends) == Some(true)
    }

    fn stats(&self) -> Stats {
        self.peek(SharedSession::stats).unwrap_or_default()
    }

    fn show(&self, thread: Thread, out: &mut dyn fmt::Write) -> fmt::Result {
        let session = self.session().ok();
        let terms = session.as_ref().and_then(|session| session.terms());
        let throttled_ms = (session.as_ref()).map_or(0, |session| session.throttled_ms.get());
        debugfs::connection(out, terms, throttled_ms)?;
        for (index, path) in self.configuration.lock().paths.iter().enumerate() {
            let section = PathSection {
                index,
                path: path.snapshot(thread),
                type_of_service: self.services.parameters.type_of_service,
                lane: session
                    .as_ref()
                    .and_then(|session| session.lane_of(thread, path)),
            };
            write!(out, "{section}")?;
        }
        Ok(())
    }
}
