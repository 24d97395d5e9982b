// SPDX-License-Identifier: GPL-2.0-only

//! One end of a connection. A session calls it as a [`Link`], and a test plays the device.

use super::host::{allocate, Fragment, AT_THE_LIMIT};
use proto::{
    Errno, Grant, Immediate, Instant, LaneEvent, Link, Need, PathError, Polled, Queues, Received,
    Segment, Stream, Trailer, WorkRequest, CANNOT_MAP, OVER_THE_LIMIT, SMALL,
};
use std::{
    collections::VecDeque,
    fmt,
    hash::{Hash, Hasher},
    sync::{Arc, Mutex},
};

pub const EIO: Errno = Errno(-5);

/// What a message carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cargo {
    Payload(Stream),
    /// Credits and, in the native protocol, whatever else a trailer says.
    News,
}

/// A send.
#[derive(Clone, PartialEq, Eq)]
pub struct Packet {
    pub immediate: Option<u32>,
    pub body: Arc<Vec<u8>>,
}

impl Packet {
    pub fn new(immediate: Option<u32>, bytes: &[u8]) -> Self {
        Self {
            immediate,
            body: bytes.to_vec().into(),
        }
    }

    pub fn grant(grant: Grant) -> Self {
        Self::new(Some(Immediate::Grant.encode()), &grant.encode())
    }

    pub fn kind(&self) -> Immediate {
        Immediate::decode(self.immediate.unwrap()).unwrap()
    }

    pub fn trailer(&self) -> Trailer {
        Trailer::parse(&self.body).unwrap().0
    }

    pub fn cargo(&self) -> Cargo {
        match self.immediate.map(|_| self.kind()) {
            None => {
                (self.trailer().position).map_or(Cargo::News, |(stream, _)| Cargo::Payload(stream))
            }
            Some(Immediate::Payload(stream, _)) => Cargo::Payload(stream),
            Some(Immediate::Grant) => Cargo::News,
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.body.to_vec()
    }

    /// What tells it from others. Its end holds any grant, credits or trailer.
    fn summary(&self) -> (Option<u32>, usize, &[u8]) {
        let len = self.body.len();
        (
            self.immediate,
            len,
            &self.body[len.saturating_sub(Trailer::LEN)..],
        )
    }
}

impl Hash for Packet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.summary().hash(state);
    }
}

impl fmt::Debug for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary().fmt(f)
    }
}

/// A work request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Work {
    pub packet: Packet,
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
    pub size: usize,
    /// The sizes of its segments.
    pub segments: Vec<usize>,
    pub packet: Packet,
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
    /// This one does the connection no harm.
    Map,
    /// Neither does this: the sends have used up their share of the bounce buffers.
    Share,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct QueuePair {
    pub name: Name,
    pub queues: Queues,
    page_size: usize,
    /// The sizes of the receive buffers that the device has, in order.
    pub free: VecDeque<usize>,
    /// Those that it gets with the next post.
    pub returned: Vec<usize>,
    /// How many hold a message.
    pub filled: usize,
    pub now: Instant,
    pub port_is_down: bool,
    /// Completions raise no interrupt, so only a poll finds them.
    pub interrupts_are_late: bool,
    chain: Vec<Work>,
    /// What has been posted, for the test to take.
    pub posted: Vec<Work>,
    /// Completions that have not been polled.
    pub acknowledged: usize,
    received: VecDeque<Received<Buffer>>,
    /// The most messages that one poll collects, and how many of `received` the last has left.
    pub batch: usize,
    uncollected: usize,
    pub error: Option<PathError>,
    pub stopped: bool,
    pub broken: Option<Call>,
    /// The largest receive buffer for which the bounce buffers have room.
    pub largest_mapping: usize,
    pub events: Events,
}

impl QueuePair {
    pub fn new(name: Name, queues: Queues, page_size: usize) -> Self {
        Self {
            name,
            queues,
            page_size,
            free: [page_size].into(),
            returned: Vec::new(),
            filled: 0,
            now: Instant::default(),
            port_is_down: false,
            interrupts_are_late: false,
            chain: Vec::new(),
            posted: Vec::new(),
            acknowledged: 0,
            received: VecDeque::new(),
            batch: usize::MAX,
            uncollected: 0,
            error: None,
            stopped: false,
            broken: None,
            largest_mapping: usize::MAX,
            events: Events::default(),
        }
    }

    /// The device puts a packet into a buffer.
    pub fn receive(&mut self, packet: Packet) {
        let size = self.free.pop_front().expect("a buffer");
        assert!(packet.body.len() <= size, "too long for its buffer");
        self.filled += 1;
        let segments = Segment::of_new_buffer(size, self.page_size, self.queues.receive_segments);
        self.received.push_back(Received {
            len: packet.body.len(),
            immediate: packet.immediate,
            buffer: Buffer {
                owner: self.name,
                size,
                segments: segments.map(|segment| segment.size).collect(),
                packet,
            },
        });
    }

    /// How many receive buffers it has, wherever they are.
    pub fn buffers(&self) -> usize {
        self.free.len() + self.returned.len() + self.filled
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

    fn queues(&self) -> Queues {
        self.queues
    }

    fn now(&self) -> Instant {
        self.now
    }

    fn is_port_down(&self) -> bool {
        self.port_is_down
    }

    fn status(&self) -> Result<(), PathError> {
        self.error.map_or(Ok(()), Err)
    }

    fn close(&mut self) {
        self.error.get_or_insert(PathError::Closed);
    }

    fn stage(
        &mut self,
        request: WorkRequest<'_, impl Iterator<Item = Result<Fragment, Errno>>>,
        signal: bool,
    ) -> Result<bool, Errno> {
        self.attempt(Call::Stage)?;
        let fragments: Vec<_> = request.fragments.collect::<Result<_, _>>()?;
        let copied = request.bytes.concat();
        assert!(copied.len() <= SMALL, "too much to copy");
        let segments = fragments.len() + usize::from(!copied.is_empty());
        assert!(segments <= self.queues.segments, "too many segments");
        if !fragments.is_empty() && matches!(self.broken, Some(Call::Map | Call::Share)) {
            return Ok(false);
        }
        let parts: Vec<_> = fragments
            .iter()
            .map(Fragment::bytes)
            .chain([&copied[..]])
            .collect();
        let packet = Packet {
            immediate: request.immediate,
            body: parts.concat().into(),
        };
        self.push(Work { packet, signal });
        Ok(true)
    }

    fn keep_mapped(&mut self, _: Fragment) {}

    fn has_used_its_share(&self) -> bool {
        self.broken == Some(Call::Share)
    }

    fn post(&mut self, signal_last: bool) -> Result<(), Errno> {
        self.attempt(Call::Post)?;
        self.free.extend(self.returned.drain(..));
        if let Some(last) = self.chain.last_mut() {
            last.signal |= signal_last;
        }
        self.posted.append(&mut self.chain);
        Ok(())
    }

    fn has_news(&self) -> bool {
        let has_completions = self.acknowledged > 0 || !self.received.is_empty();
        (has_completions && !self.interrupts_are_late) || self.error.is_some()
    }

    fn poll(&mut self) -> Polled {
        let sent = std::mem::take(&mut self.acknowledged);
        self.uncollected = self.received.len().saturating_sub(self.batch);
        // As a device does after a full batch, it claims that there may be more.
        Polled {
            sent,
            more: self.received.len() > 1,
            finished: self.stopped,
        }
    }

    fn next_received(&mut self) -> Option<Received<Buffer>> {
        (self.received.len() > self.uncollected).then(|| self.received.pop_front())?
    }

    fn owns(&self, buffer: &Buffer) -> bool {
        buffer.owner == self.name
    }

    fn give_back(&mut self, buffer: Buffer) -> Result<(), Errno> {
        self.attempt(Call::GiveBack)?;
        self.returned.push(buffer.size);
        self.discard(buffer);
        Ok(())
    }

    fn add_buffer(&mut self, size: usize, need: Need) -> Result<(), Errno> {
        assert!(self.buffers() < self.queues.receives, "too many buffers");
        if need == Need::Optional && AT_THE_LIMIT.get() {
            return Err(OVER_THE_LIMIT);
        }
        allocate(size, need)?;
        if size > self.largest_mapping {
            return Err(CANNOT_MAP);
        }
        self.returned
            .push(size.next_power_of_two().max(self.page_size));
        Ok(())
    }

    fn discard(&mut self, buffer: Buffer) {
        assert!(self.owns(&buffer), "another queue pair's buffer");
        self.filled -= 1;
    }

    fn note(&mut self, event: LaneEvent) {
        if let Some(events) = &self.events.0 {
            events.lock().unwrap().push(event);
        }
    }
}
