// SPDX-License-Identifier: GPL-2.0-only

//! An echo server: `rust/rdma` in a driver that has nothing to do with DRBD.
//!
//! There is no teardown code. A client's resources go when its job ends, for whatever reason, and
//! dropping [`Echo`] ends everything.

use core::net::SocketAddr;
use kernel::prelude::*;
use rdma::{
    state::{
        Connecting,
        Listening,
        Requested, //
    },
    Capacity,
    Connection,
    Failure,
    Id,
    Message,
    Received,
    Stack, //
};
use support::{
    collect,
    executor::{
        Executor,
        Job,
        Next,
        Spawner,
        Waker, //
    },
    Deque,
    Net,
    Page, //
};

/// One message at a time.
const CAPACITY: Capacity = Capacity {
    sends: 1,
    send_segments: 1,
    receives: 1,
    receive_segments: 1,
};

pub(crate) struct Echo {
    _jobs: Executor,
    _stack: Stack,
}

impl Echo {
    pub(crate) fn start(address: SocketAddr) -> Result<Self, Failure> {
        let (jobs, stack) = (Executor::new(c"echo")?, Stack::new(c"echo_reap")?);
        let job = jobs.spawner().reserve()?;
        let listener = stack
            .cm()
            .bind(&Net::initial(), address, &job.waker())?
            .listen(8)?;
        job.start(Server(listener, jobs.spawner()))?;
        Ok(Self {
            _jobs: jobs,
            _stack: stack,
        })
    }
}

struct Server(Id<Listening>, Spawner);

impl Server {
    /// Any `?` here rejects the request.
    fn accept(&self, request: Id<Requested>) -> Result<(), Failure> {
        let job = self.1.reserve()?;
        request.set_waker(&job.waker());
        let id = request.create_qp(CAPACITY)?;
        let pages = collect(1, Page::new)?;
        id.receive_into(id.map(pages)?)?;
        let arrivals = Deque::new(1)?;
        Ok(job.start(Client {
            state: Some(Err(id.accept(&[])?)),
            arrivals,
            room: CAPACITY.sends,
        })?)
    }
}

impl Job for Server {
    fn run(&mut self, _: &Waker) -> Next {
        while let Some(request) = self.0.next_request() {
            let _ = self.accept(request);
        }
        self.0.status().map_or(Next::Done, |()| Next::Woken)
    }
}

struct Client {
    state: Option<Result<Connection, Id<Connecting>>>,
    arrivals: Deque<Received>,
    /// Free places in the send queue. A client's next message can come before our answer has completed.
    room: usize,
}

impl Client {
    fn serve(&mut self) -> Result<Next, Failure> {
        let state = self
            .state
            .take()
            .ok_or(Failure::Closed)?
            .or_else(|id| id.advance());
        let connection = match self.state.insert(state) {
            Ok(connection) => connection,
            Err(id) => return id.status().map(|()| Next::Woken),
        };
        let polled = connection.poll(&mut self.arrivals);
        self.room += polled.sent;
        while self.room > 0 {
            let Some(Received {
                buffer,
                len,
                immediate,
            }) = self.arrivals.pop()
            else {
                break;
            };
            let bytes = buffer
                .page(0)
                .and_then(|page| page.get(..len))
                .ok_or(EINVAL)?;
            let answer = Message::Send {
                immediate: immediate.unwrap_or(0),
                fragments: &[],
                bytes: &[bytes],
            };
            connection.send(&answer, true)?;
            self.room -= 1;
            connection.receive_into(buffer)?;
            connection.post(false)?;
        }
        connection.status().map(|()| {
            if polled.more {
                Next::Again
            } else {
                Next::Woken
            }
        })
    }
}

impl Job for Client {
    fn run(&mut self, _: &Waker) -> Next {
        self.serve().unwrap_or(Next::Done)
    }
}
