// SPDX-License-Identifier: GPL-2.0-only

//! One end of a connection. A session calls it as a [`Link`], and a test plays the device.

use super::host::Fragment;
use proto::{
    Errno, Grant, Immediate, LaneEvent, Link, PathError, Plan, Polled, Received, WorkRequest,
    BLOCK, SMALL,
};
use std::{
    collections::VecDeque,
    hash::{Hash, Hasher},
    sync::{Arc, Mutex},
};

pub const EIO: Errno = Errno(-5);

/// A send with immediate data, cut into the pages that it will fill.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packet {
    pub immediate: Option<u32>,
    pages: Vec<Fragment>,
}

impl Packet {
    pub fn new(immediate: Option<u32>, bytes: &[u8]) -> Self {
        let pages = bytes
            .chunks(BLOCK)
            .map(|page| Fragment::Copied(page.into()));
        Self {
            immediate,
            pages: pages.collect(),
        }
    }

    pub fn grant(grant: Grant) -> Self {
        Self::new(Some(Immediate::Grant.encode()), &grant.encode())
    }

    fn gather(immediate: u32, fragments: &[&[Fragment]], bytes: &[&[u8]]) -> Self {
        let (mut blocks, mut rest) = (fragments.concat(), bytes.concat());
        assert!(rest.len() <= SMALL, "too much to copy");
        if let Some(tail) = blocks.last().filter(|last| last.bytes().len() < BLOCK) {
            rest = [tail.bytes(), &rest].concat();
            blocks.pop();
        }
        let mut packet = Self::new(Some(immediate), &rest);
        packet.pages.splice(..0, blocks);
        packet
    }

    pub fn kind(&self) -> Immediate {
        Immediate::decode(self.immediate.unwrap()).unwrap()
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.pages
            .iter()
            .map(Fragment::bytes)
            .collect::<Vec<_>>()
            .concat()
    }
}

/// A work request. One without a packet is a probe.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Work {
    pub packet: Option<Packet>,
    pub signal: bool,
}

/// Tells one queue pair of a node from all its others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub path: usize,
    pub serial: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Buffer {
    owner: Name,
    pages: usize,
    pub packet: Packet,
}

impl Buffer {
    /// A page ends where the message does, so that reading beyond that is caught.
    pub fn page(&self, index: usize) -> Option<&[u8]> {
        (index < self.pages).then(|| {
            self.packet
                .pages
                .get(index)
                .map_or(&[][..], Fragment::bytes)
        })
    }
}

/// Where a link's events go, if anywhere. It is no part of a model's state.
#[derive(Clone, Debug, Default)]
pub struct Events(Option<Arc<Mutex<Vec<LaneEvent>>>>);

impl Events {
    pub fn recorded() -> Self {
        Self(Some(Arc::default()))
    }

    pub fn take(&self) -> Vec<LaneEvent> {
        std::mem::take(&mut self.0.as_ref().unwrap().lock().unwrap())
    }
}

impl PartialEq for Events {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Events {}

impl Hash for Events {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// A call that is made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Stage,
    Post,
    GiveBack,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QueuePair {
    pub name: Name,
    pages: usize,
    pub send_queue: usize,
    /// The receive buffers that the device has.
    pub free: usize,
    /// Those that it gets with the next post.
    pub returned: usize,
    chain: Vec<Work>,
    /// What has been posted, for the test to take.
    pub posted: Vec<Work>,
    /// Completions that have not been polled.
    pub acknowledged: usize,
    received: VecDeque<Received<Buffer>>,
    pub error: Option<PathError>,
    pub stopped: bool,
    pub broken: Option<Call>,
    pub events: Events,
}

impl QueuePair {
    pub fn new(name: Name, plan: &Plan) -> Self {
        Self::sized(name, plan.framing.pages(), plan.send_queue, plan.buffers())
    }

    pub fn sized(name: Name, pages: usize, send_queue: usize, buffers: usize) -> Self {
        Self {
            name,
            pages,
            send_queue,
            free: buffers,
            returned: 0,
            chain: Vec::new(),
            posted: Vec::new(),
            acknowledged: 0,
            received: VecDeque::new(),
            error: None,
            stopped: false,
            broken: None,
            events: Events::default(),
        }
    }

    /// The device puts a packet into a buffer.
    pub fn receive(&mut self, packet: Packet) {
        self.free -= 1;
        self.received.push_back(Received {
            len: packet.pages.iter().map(|page| page.bytes().len()).sum(),
            immediate: packet.immediate,
            buffer: Buffer {
                owner: self.name,
                pages: self.pages,
                packet,
            },
        });
    }

    /// The connection ends, unless it already has, and the queue pair stops.
    pub fn stop(&mut self, error: PathError) {
        self.error.get_or_insert(error);
        self.stopped = true;
    }

    pub fn push(&mut self, work: Work) {
        self.chain.push(work);
    }

    fn attempt(&self, call: Call) -> Result<(), Errno> {
        (self.broken != Some(call)).then_some(()).ok_or(EIO)
    }
}

impl Link for QueuePair {
    type Fragment = Fragment;
    type Buffer = Buffer;

    fn status(&self) -> Result<(), PathError> {
        self.error.map_or(Ok(()), Err)
    }

    fn close(&mut self) {
        self.error.get_or_insert(PathError::Closed);
    }

    fn stage(&mut self, request: WorkRequest<'_, Fragment>, signal: bool) -> Result<(), Errno> {
        let packet = match request {
            WorkRequest::Send {
                immediate,
                fragments,
                bytes,
            } => Some(Packet::gather(immediate, fragments, bytes)),
            WorkRequest::Probe => None,
        };
        self.attempt(Call::Stage)
            .map(|()| self.push(Work { packet, signal }))
    }

    fn post(&mut self, signal_last: bool) -> Result<(), Errno> {
        self.attempt(Call::Post)?;
        self.free += std::mem::take(&mut self.returned);
        if let Some(last) = self.chain.last_mut() {
            last.signal |= signal_last;
        }
        self.posted.append(&mut self.chain);
        Ok(())
    }

    fn poll(&mut self) -> Polled {
        let sent = std::mem::take(&mut self.acknowledged);
        // As a device does after a full batch, it claims that there may be more.
        Polled {
            sent,
            more: self.received.len() > 1,
            finished: self.stopped,
        }
    }

    fn next_received(&mut self) -> Option<Received<Buffer>> {
        self.received.pop_front()
    }

    fn owns(&self, buffer: &Buffer) -> bool {
        buffer.owner == self.name
    }

    fn give_back(&mut self, buffer: Buffer) -> Result<(), Errno> {
        assert!(self.owns(&buffer), "another queue pair's buffer");
        self.attempt(Call::GiveBack).map(|()| self.returned += 1)
    }

    fn note(&mut self, event: LaneEvent) {
        if let Some(events) = &self.events.0 {
            events.lock().unwrap().push(event);
        }
    }
}
