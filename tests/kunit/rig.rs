// SPDX-License-Identifier: GPL-2.0-only

//! The two rxe devices of `network.sh`, and the steps that cases have in common.

use crate::{
    diagnostics::log::Tag,
    io::session::SharedSession,
    path::Path,
    setup::{
        connector,
        services::{
            Runtime,
            Services, //
        }, //
    },
    transport::start_session, //
};
use core::{
    net::{
        IpAddr,
        Ipv4Addr,
        SocketAddr, //
    },
    time::Duration, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc, //
    },
    time::{
        delay::fsleep,
        Delta, //
    }, //
};
use proto::{
    Grant,
    Immediate,
    PathError,
    PerStream,
    Stream, //
};
use rdma::{
    state::*,
    ConnParam,
    Connection,
    Failure,
    Id,
    LiveCounts,
    QpCap,
    Received,
    SendWr,
    Step, //
};
use support::{
    collect,
    executor::{
        Job,
        Next, //
    },
    shell,
    time,
    Deque,
    Name,
    Net,
    Page,
    Thread, //
};

const fn address([a, b, c, d]: [u8; 4], port: u16) -> SocketAddr {
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(a, b, c, d)), port)
}

/// The devices' addresses. Ports differ, since all listeners of a kernel share them.
pub(super) const NEAR: SocketAddr = address([203, 0, 113, 1], 7788);
pub(super) const FAR: SocketAddr = address([203, 0, 113, 2], 7789);
pub(super) const FAR_TOO: SocketAddr = SocketAddr::new(FAR.ip(), 7793);
/// Nobody has this one.
pub(super) const NOBODY: SocketAddr = address([203, 0, 113, 3], 7790);
/// This one is behind an interface without an RDMA device.
pub(super) const NO_RDMA: SocketAddr = address([203, 0, 113, 130], 7791);
pub(super) const ANY: SocketAddr = address([0; 4], 7792);

pub(super) const CAPACITY: QpCap = QpCap {
    max_send_wr: 8,
    max_recv_wr: 4,
    max_send_sge: 3,
    max_recv_sge: 3,
    max_inline_data: 0,
};

#[expect(clippy::expect_used, reason = "the panic fails the case")]
pub(super) fn thread() -> Thread {
    Thread::current().expect("a case runs on a thread")
}

pub(super) fn saying(private_data: &[u8]) -> ConnParam<'_> {
    ConnParam {
        private_data,
        ..ConnParam::default()
    }
}

const SLOWNESS: u32 = if cfg!(CONFIG_KASAN) { 4 } else { 1 };
pub(super) const LIMIT: Duration = Duration::from_secs(15 * SLOWNESS as u64);

pub(super) struct Patience(Duration);

impl Patience {
    pub(super) fn new() -> Self {
        Self(time::now() + LIMIT)
    }

    /// Sleeps for a moment, and tells whether to go on waiting for `what`.
    pub(super) fn wait(&self, what: &str) -> bool {
        fsleep(Delta::from_millis(2));
        let go_on = time::now() < self.0;
        if !go_on {
            pr_err!("waited in vain for {what}\n");
        }
        go_on
    }
}

/// Why a case has failed. The log has the details.
pub(super) struct Failed;

pub(super) type Outcome<T = ()> = Result<T, Failed>;

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Failure::Call(error).into()
    }
}

impl From<Failure> for Failed {
    fn from(failure: Failure) -> Self {
        pr_err!("unexpected {failure:?}\n");
        Self
    }
}

/// Making the devices is slow, so they serve case after case until one has run a command.
static PRISTINE: Atomic<bool> = Atomic::new(false);

pub(super) fn sh(command: &str) -> Outcome {
    PRISTINE.store(false, Relaxed);
    Ok(shell::run(thread(), format_args!("{command}"))?)
}

/// A job that calls a function.
pub(super) struct Call<F>(pub(super) F);

impl<F: FnMut() -> Next + Send + 'static> Job for Call<F> {
    fn run(&mut self, _: Thread) -> Next {
        self.0()
    }
}

/// Takes an id one step further, if it can go.
pub(super) fn try_advance<S: Pending>(id: Id<S>) -> Result<Id<S::Next>, Id<S>> {
    match id.advance() {
        Step::Done(next) => Ok(next),
        Step::Waiting(id) | Step::Failed(id, _) => Err(id),
    }
}

/// Waits until the id has reached its next state, or has failed.
pub(super) fn reach<S: Pending>(id: Id<S>) -> Result<Id<S::Next>, Failure> {
    id.wait(thread(), LIMIT)?;
    try_advance(id).map_err(|_| EIO.into())
}

/// Waits until an id has failed and is released, though its handle is still held.
pub(super) fn failure<S>(id: &Id<S>) -> Outcome<Failure> {
    eventually!(id.is_released());
    id.status().err().ok_or(Failed)
}

pub(super) fn send(connection: &Connection, immediate: u32, bytes: &[u8]) -> Result {
    let message = SendWr {
        immediate: Some(immediate),
        bytes: &[bytes],
        signaled: true,
        ..SendWr::default()
    };
    connection.send(message)?.into_result()?;
    connection.post(false)
}

pub(super) fn receive(connection: &Connection) -> Outcome<Received> {
    let mut arrivals = Deque::new(thread(), 1)?;
    eventually!(connection.poll(&mut arrivals).finished || arrivals.is_full());
    check!(arrivals.is_full());
    arrivals.pop().ok_or(Failed)
}

pub(super) struct Rig {
    pub(super) services: Services,
    runtime: Option<Runtime>,
}

impl Rig {
    pub(super) const ADD_DEVICES: &str =
        "rdma link add near type rxe netdev near; rdma link add far type rxe netdev far";
    /// In the background, so that a removal which hangs fails the case and not the whole suite.
    /// It holds the lock until it has finished.
    pub(super) const DELETE_DEVICES: &str =
        "exec 9>/run/deleting; flock 9; (rdma link delete near; rdma link delete far) &";

    pub(super) fn make_devices() -> Outcome {
        sh("sh /src/tests/kunit/network.sh up")?;
        PRISTINE.store(true, Relaxed);
        Ok(())
    }

    /// Runs a case, and checks that nothing is left when it has dropped what it held.
    pub(super) fn run(case: impl FnOnce(&mut Rig) -> Outcome) -> Outcome {
        if !PRISTINE.load(Relaxed) {
            Self::make_devices()?;
        }
        let runtime = Runtime::new(thread())?;
        let services = runtime.services(thread(), crate::parameters()?)?;
        let mut rig = Self {
            services,
            runtime: Some(runtime),
        };
        case(&mut rig).and_then(|()| rig.check_released())
    }

    /// Gives [`NOBODY`]'s address to the far device.
    pub(super) fn add_somebody() -> Outcome {
        sh("ip address add 203.0.113.3/25 dev far
            ip neighbour replace 203.0.113.3 lladdr 02:00:00:00:00:02 dev near")
    }

    pub(super) fn check_released(&self) -> Outcome {
        eventually!(LiveCounts::take() == LiveCounts::default());
        Ok(())
    }

    /// Does what unloading the module does.
    pub(super) fn unload(&mut self) {
        self.runtime = None;
    }

    /// The RDMA core needs seconds of an emulated CPU for a device's 3000 files in sysfs. So this
    /// sleeps on the lock rather than poll, and its limit is only there to catch a hang.
    pub(super) fn wait_until_devices_are_gone() -> Outcome {
        let devices_are_gone = shell::run(
            thread(),
            format_args!(
                "cd /sys/class/infiniband; flock -w {} /run/deleting test ! -e near -a ! -e far",
                3 * LIMIT.as_secs()
            ),
        );
        check!(devices_are_gone.is_ok());
        Ok(())
    }

    pub(super) fn bind(&self, local: SocketAddr) -> Result<Id<Bound>> {
        self.services.cm.bind(thread(), &Net::initial(), local)
    }

    pub(super) fn listen(&self, local: SocketAddr) -> Result<Id<Listening>, Failure> {
        self.bind(local)?.listen(thread(), 4)
    }

    pub(super) fn resolve(
        &self,
        from: SocketAddr,
        to: SocketAddr,
        limit: Duration,
    ) -> Result<Id<ResolvingAddr>, Failure> {
        self.bind(SocketAddr::new(from.ip(), 0))?
            .resolve_addr(thread(), to, limit)
    }

    pub(super) fn route(&self, to: SocketAddr) -> Result<Id<Routed>, Failure> {
        let id = reach(self.resolve(NEAR, to, LIMIT)?)?;
        reach(id.resolve_route(thread(), LIMIT)?)
    }

    pub(super) fn equip<S: WantsQueues>(id: Id<S>) -> Result<Id<Ready<S>>, Failure> {
        let id = id.create_qp(thread(), CAPACITY, 0)?;
        let add = |_| {
            id.receive_into(id.map(
                thread(),
                collect(thread(), CAPACITY.max_recv_sge, || Page::new(thread()))?,
            )?)
        };
        id.explain((0..CAPACITY.max_recv_wr).try_for_each(add))?;
        Ok(id)
    }

    pub(super) fn call(
        &self,
        to: SocketAddr,
        private_data: &[u8],
    ) -> Result<Id<Connecting>, Failure> {
        Self::equip(self.route(to)?)?.connect(thread(), saying(private_data))
    }

    pub(super) fn request(listener: &Id<Listening>) -> Outcome<Id<Requested>> {
        Ok(listener.wait_for_request(thread(), LIMIT)?)
    }

    /// Accepts the next request as the C transport would, without a word.
    pub(super) fn answer(listener: &Id<Listening>) -> Outcome<Connection> {
        Ok(reach(
            Self::equip(Self::request(listener)?)?.accept(thread(), saying(&[]))?,
        )?)
    }

    /// Both ends of a connection, the dialler's first.
    pub(super) fn pair(&self) -> Outcome<(Connection, Connection)> {
        let listener = self.listen(FAR)?;
        let dialler = self.call(FAR, &[])?;
        let acceptor = Self::answer(&listener)?;
        drop(listener);
        Ok((reach(dialler)?, acceptor))
    }
}

/// The transport's own session, path, connector and listener, with nobody above them.
pub(super) struct Node {
    pub(super) session: Arc<SharedSession>,
    pub(super) path: Arc<Path>,
}

impl Node {
    /// Starts with the smallest buffers, and almost no pause between attempts.
    pub(super) fn start(services: &Services, local: SocketAddr, peer: SocketAddr) -> Result<Self> {
        Self::with_pause(services, local, peer, Duration::from_millis(8))
    }

    /// A pause leaves the CPU to a command that has to finish while attempts are failing.
    pub(super) fn with_pause(
        services: &Services,
        local: SocketAddr,
        peer: SocketAddr,
        connect_interval: Duration,
    ) -> Result<Self> {
        let settings = drbd::Settings {
            resource: Name::new(b"kunit"),
            peer: Name::new(b"peer"),
            send_buffer: 32 << 10,
            receive_buffer: 32 << 10,
            control_send_buffer: 1,
            control_receive_buffer: 1,
            timeout: Duration::from_secs(1),
            ping_interval: Duration::from_secs(1),
            ping_timeout: Duration::from_millis(500) * SLOWNESS,
            connect_interval,
            tls: false,
        };
        let node = Self {
            path: Path::new(
                thread(),
                drbd::Path::detached(thread(), local, peer)?,
                Tag::new(&settings),
            )?,
            session: start_session(thread(), services, &settings, drbd::Control::detached())?,
        };
        connector::start(
            thread(),
            services,
            Net::initial(),
            &node.session,
            &node.path,
        )?;
        Ok(node)
    }

    /// Exchanges the first grants with `peer`, which the node then takes for the C transport.
    pub(super) fn meet(&self, peer: &Connection) -> Outcome {
        let grant = Grant {
            credits: PerStream::new(0, 0),
            payer: Stream::Control,
        };
        check!(!self.path.is_up(thread()));
        send(peer, Immediate::Grant.encode(), &grant.encode())?;
        eventually!(peer.poll(&mut Deque::default()).sent > 0);
        eventually!(self.path.is_up(thread()));
        check!(receive(peer)?.immediate == Some(Immediate::Grant.encode()));
        Ok(())
    }

    pub(super) fn attempts(&self) -> u64 {
        self.path.counters.attempts.get()
    }

    pub(super) fn has_met(&self, error: PathError) -> bool {
        self.path
            .snapshot(thread())
            .last_error
            .is_some_and(|(last, _)| last == error)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.session.close(thread());
        self.path.hand_to(thread(), None);
    }
}
