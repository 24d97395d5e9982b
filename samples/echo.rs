// SPDX-License-Identifier: GPL-2.0-only

//! An echo server and its client, on the crate `rdma`.
//!
//! ```text
//! insmod rdma_echo.ko listen=0.0.0.0:7471      # sends back each message of up to 1024 bytes
//! insmod rdma_echo.ko dial=192.0.2.2:7471      # sends one message, and logs the answer
//! ```
//!
//! The other side can also be rdma-core's `rdma_client` or `rdma_server`. The client here sleeps until
//! each step is done. The server never waits: its jobs are woken. Neither has teardown code.

#![deny(unsafe_code)]

use core::{
    net::{
        Ipv4Addr,
        Ipv6Addr,
        SocketAddr, //
    },
    time::Duration, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    }, //
};
use rdma::{
    state::{
        Connecting,
        Listening,
        Requested, //
    },
    Cm,
    ConnParam,
    Connection,
    Failure,
    Id,
    QpCap,
    Received,
    SendWr,
    Stack,
    Step,
    MAX_BYTES, //
};
use support::{
    executor::{
        Executor,
        Job,
        Next,
        Spawner, //
    },
    module::text_parameter,
    Deque,
    Loading,
    Net,
    Thread, //
};

support::module! {
    init: init,
    name: "rdma_echo",
    description: "An echo server and client on RDMA",
    license: "GPL",
}

/// `rdma_server` takes a message of up to 16 bytes.
const GREETING: &[u8] = b"hello from Linux";
const LIMIT: Duration = Duration::from_secs(5);

/// One message at a time.
const CAP: QpCap = QpCap {
    max_send_wr: 1,
    max_recv_wr: 1,
    max_send_sge: 1,
    max_recv_sge: 1,
    max_inline_data: 0,
};

fn init(module: &mut Loading) -> Result {
    let (thread, local, peer) = (module.thread(), address(c"listen")?, address(c"dial")?);
    let cm = Stack::new(thread, c"rdma_echo_reap")?.keep_in(module)?;
    let spawner = Executor::new(thread, c"rdma_echo")?.keep_in(module)?;
    if let Some(local) = local {
        listen(thread, &cm, spawner, local)
            .inspect_err(|failure| pr_err!("cannot listen on {local:?}: {failure:?}\n"))?;
    }
    if let Some(peer) = peer {
        greet(thread, &cm, peer)
            .inspect_err(|failure| pr_err!("no answer from {peer:?}: {failure:?}\n"))?;
    }
    Ok(())
}

fn address(parameter: &CStr) -> Result<Option<SocketAddr>> {
    match text_parameter(parameter)?.to_str().ok_or(EINVAL)? {
        "" => Ok(None),
        text => text.parse().map(Some).map_err(|_| {
            pr_err!("{text:?} is not an IP address with a port, such as 192.0.2.2:7471\n");
            EINVAL
        }),
    }
}

/// The client.
fn greet(thread: Thread, cm: &Cm, peer: SocketAddr) -> Result<(), Failure> {
    let anywhere = match peer {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    };
    let id = cm.bind(thread, &Net::initial(), anywhere)?;
    let id = id.resolve_and_wait(thread, peer, LIMIT)?;
    let id = id.create_qp(thread, CAP, 0)?;
    id.add_buffer(thread, MAX_BYTES)?;
    let mut connection = id.connect_and_wait(thread, ConnParam::default(), LIMIT)?;
    let greeting = SendWr {
        bytes: &[GREETING],
        ..SendWr::default()
    };
    connection.send(greeting)?.into_result()?;
    connection.post(true)?;
    let answer = connection.receive(thread, LIMIT)?;
    pr_info!("{peer:?} has answered with {:?}\n", answer.bytes());
    Ok(())
}

fn listen(thread: Thread, cm: &Cm, spawner: Spawner, local: SocketAddr) -> Result<(), Failure> {
    let listener = cm.bind(thread, &Net::initial(), local)?.listen(thread, 8)?;
    let job = spawner.reserve(thread)?;
    listener.set_waker(&job.waker());
    Ok(job.start(thread, Server { listener, spawner })?)
}

/// Logs only the first failure, because a peer could cause any number of them.
fn complain(failure: &Failure) {
    static HAS_COMPLAINED: Atomic<bool> = Atomic::new(false);
    if *failure != Failure::Disconnected && !HAS_COMPLAINED.xchg(true, Relaxed) {
        pr_err!("a client is dropped: {failure:?}\n");
    }
}

/// The job that accepts requests.
struct Server {
    listener: Id<Listening>,
    spawner: Spawner,
}

impl Server {
    /// Any `?` here rejects the request.
    fn accept(&self, thread: Thread, request: Id<Requested>) -> Result<(), Failure> {
        let job = self.spawner.reserve(thread)?;
        request.set_waker(&job.waker());
        let id = request.create_qp(thread, CAP, 0)?;
        id.add_buffer(thread, MAX_BYTES)?;
        let echo = Echo {
            arrivals: Deque::new(thread, CAP.max_recv_wr)?,
            room: CAP.max_send_wr,
            state: Some(State::Accepting(id.accept(thread, ConnParam::default())?)),
        };
        Ok(job.start(thread, echo)?)
    }
}

impl Job for Server {
    fn run(&mut self, thread: Thread) -> Next {
        while let Some(request) = self.listener.next_request() {
            let _ = self.accept(thread, request).inspect_err(complain);
        }
        self.listener.status().map_or(Next::Done, |()| Next::Woken)
    }
}

enum State {
    Accepting(Id<Connecting>),
    Connected(Connection),
}

/// The job that serves one client.
struct Echo {
    state: Option<State>,
    arrivals: Deque<Received>,
    /// Free places in the send queue. A client's next message can come before our answer has completed.
    room: usize,
}

impl Echo {
    fn answer(&mut self, connection: &Connection) -> Result<Next, Failure> {
        let polled = connection.poll(&mut self.arrivals);
        self.room += polled.sent;
        while self.room > 0 {
            let Some(message) = self.arrivals.pop() else {
                break;
            };
            let answer = SendWr {
                bytes: &[message.bytes()],
                ..SendWr::default()
            };
            connection.send(answer)?.into_result()?;
            self.room -= 1;
            // The buffer must be back before the answer leaves, because the client may then send again.
            connection.receive_into(message.buffer)?;
            connection.post(true)?;
        }
        connection.status()?;
        Ok(if polled.more {
            Next::Again
        } else {
            Next::Woken
        })
    }
}

impl Job for Echo {
    fn run(&mut self, _: Thread) -> Next {
        let (state, next) = match self.state.take() {
            Some(State::Accepting(id)) => match id.advance() {
                Step::Waiting(id) => (State::Accepting(id), Next::Woken),
                Step::Done(connection) => (State::Connected(connection), Next::Again),
                Step::Failed(..) => return Next::Done,
            },
            Some(State::Connected(connection)) => {
                let next = self
                    .answer(&connection)
                    .inspect_err(complain)
                    .unwrap_or(Next::Done);
                (State::Connected(connection), next)
            }
            None => return Next::Done,
        };
        self.state = Some(state);
        next
    }
}
