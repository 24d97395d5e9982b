// SPDX-License-Identifier: GPL-2.0-only

//! Two sessions join each other, and one write moves from the first to the second.
//!
//! The sessions are the ones that the module runs. Only the memory and the queue pair are made up:
//! memory is `Vec`, and the queue pair is a list of messages that `carry` moves to the other node.

use proto::{
    Buffers, Config, DrbdTimeouts, Errno, Instant, LaneEvent, Link, Modelled, Need, PathError,
    Payload, Platform, Polled, Queues, Reader, Received, Seq, Session, Sizes, Stream, Timeouts,
    WorkRequest, BLOCK,
};
use std::{collections::VecDeque, ops::Range, time::Duration};

fn main() {
    let config = Config {
        sizes: Sizes::new(Buffers::default(), BLOCK),
        timeouts: Timeouts::new(DrbdTimeouts {
            timeout: Duration::from_secs(6),
            ping_interval: Duration::from_secs(10),
            ping_timeout: Duration::from_millis(500),
            connect_interval: Duration::from_secs(10),
        }),
        check_page_size: true,
        first: Seq::FIRST,
    };
    let mut alfa = Session::<Heap>::new(config, 1);
    let mut bravo = Session::<Heap>::new(config, 2);

    // In the module, each path's `Dialler` exchanges these greetings through the connection manager.
    let (request, reply) = (alfa.greet(None), bravo.greet(None));
    for (session, greeting, dialled) in [(&mut alfa, reply, true), (&mut bravo, request, false)] {
        let admission = session.admit(Some(greeting), dialled).unwrap();
        let mut candidate = admission.equip(&Heap, QueuePair::new()).unwrap();
        session.join(&mut candidate).unwrap();
    }

    // The first message in each direction grants credits.
    carry(&mut alfa, &mut bravo);
    carry(&mut bravo, &mut alfa);
    assert!(alfa.is_connected() && bravo.is_connected());

    let text = b"one write of DRBD's";
    alfa.write(Stream::Data, &mut Unsent(text), false).unwrap();
    carry(&mut alfa, &mut bravo);

    let mut read = vec![0; text.len()];
    let mut next_message = |finished| {
        if let Some(message) = finished {
            bravo.recycle(message);
        }
        bravo.take(Stream::Data).ok_or("nothing has arrived")
    };
    let mut reader = Reader::new(&Heap, BLOCK).unwrap();
    reader.read_exact(&mut read, &mut next_message).unwrap();
    assert_eq!(read, text);
    println!("bravo has read: {}", String::from_utf8_lossy(&read));
}

/// Plays the network, and both nodes' pollers.
fn carry(from: &mut Session<Heap>, to: &mut Session<Heap>) {
    from.advance(Instant::default());
    let sender = from.links_mut().next().unwrap();
    let receiver = to.links_mut().next().unwrap();
    for bytes in sender.sent.drain(..) {
        let size = receiver.empty_buffers.pop_front().unwrap();
        receiver.arrived.push_back(Buffer { size, bytes });
        sender.completions += 1;
    }
    from.poll_links();
    to.poll_links();
}

/// The part of a write that the session has not taken yet. It is always copied.
struct Unsent<'a>(&'a [u8]);

impl Payload<Heap> for Unsent<'_> {
    fn remaining(&self) -> usize {
        self.0.len()
    }

    fn shareable(&self) -> usize {
        0
    }

    fn share(&mut self, _len: usize) -> Option<Vec<u8>> {
        None
    }

    fn read(&mut self, out: &mut [u8]) {
        let (now, later) = self.0.split_at(out.len());
        out.copy_from_slice(now);
        self.0 = later;
    }
}

/// Memory from the host's allocator. A fragment is a copy here, where the module has a reference.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Heap;

impl Platform for Heap {
    type Box<T: Modelled> = Box<T>;
    type Vec<T: Modelled> = Vec<T>;
    type Bytes = Vec<u8>;
    type Fragment = Vec<u8>;
    type Buffer = Buffer;
    type Link = QueuePair;

    fn boxed<T: Modelled>(&self, value: T) -> Result<Box<T>, Errno> {
        Ok(Box::new(value))
    }

    fn vec<T: Modelled>(&self, capacity: usize, _: Need) -> Result<Vec<T>, Errno> {
        Ok(Vec::with_capacity(capacity))
    }

    fn push<T: Modelled>(vec: &mut Vec<T>, item: T) -> Result<(), Errno> {
        vec.push(item);
        Ok(())
    }

    fn pop<T: Modelled>(vec: &mut Vec<T>) -> Option<T> {
        vec.pop()
    }

    fn bytes(&self, len: usize, _: Need) -> Result<Vec<u8>, Errno> {
        Ok(vec![0; len])
    }

    fn share(bytes: &Vec<u8>, range: Range<usize>) -> Result<Vec<u8>, Errno> {
        Ok(bytes[range].to_vec())
    }

    fn slice(fragment: &Vec<u8>, range: Range<usize>) -> Result<Vec<u8>, Errno> {
        Ok(fragment[range].to_vec())
    }

    fn size(buffer: &Buffer) -> usize {
        buffer.size
    }

    fn segments(_: &Buffer) -> usize {
        1
    }

    fn contents(buffer: &Buffer, _segment: usize) -> &[u8] {
        &buffer.bytes
    }
}

/// A receive buffer that holds a message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Buffer {
    size: usize,
    bytes: Vec<u8>,
}

/// A queue pair that never fails.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct QueuePair {
    sent: Vec<Vec<u8>>,
    completions: usize,
    /// The sizes of the posted receive buffers.
    empty_buffers: VecDeque<usize>,
    arrived: VecDeque<Buffer>,
}

impl QueuePair {
    /// A link starts out with one buffer, for the peer's first message.
    fn new() -> Self {
        Self {
            empty_buffers: [BLOCK].into(),
            ..Self::default()
        }
    }
}

impl Link for QueuePair {
    type Fragment = Vec<u8>;
    type Buffer = Buffer;

    fn queues(&self) -> Queues {
        Queues {
            sends: 127,
            segments: 32,
            receives: 511,
            receive_segments: 1,
        }
    }

    fn now(&self) -> Instant {
        Instant::default()
    }

    fn is_port_down(&self) -> bool {
        false
    }

    fn status(&self) -> Result<(), PathError> {
        Ok(())
    }

    fn close(&mut self) {}

    fn stage(
        &mut self,
        request: WorkRequest<'_, impl Iterator<Item = Result<Vec<u8>, Errno>>>,
        _signal: bool,
    ) -> Result<bool, Errno> {
        let mut parts: Vec<_> = request.fragments.collect::<Result<_, _>>()?;
        parts.push(request.bytes.concat());
        self.sent.push(parts.concat());
        Ok(true)
    }

    fn keep_mapped(&mut self, _: Self::Fragment) {}

    fn has_used_its_share(&self) -> bool {
        false
    }

    fn post(&mut self, _signal_last: bool) -> Result<(), Errno> {
        Ok(())
    }

    fn has_news(&self) -> bool {
        true
    }

    fn poll(&mut self) -> Polled {
        Polled {
            sent: std::mem::take(&mut self.completions),
            more: false,
            finished: false,
        }
    }

    fn next_received(&mut self) -> Option<Received<Buffer>> {
        self.arrived.pop_front().map(|buffer| Received {
            len: buffer.bytes.len(),
            buffer,
            immediate: None,
        })
    }

    fn owns(&self, _: &Buffer) -> bool {
        true
    }

    fn give_back(&mut self, buffer: Buffer) -> Result<(), Errno> {
        self.add_buffer(buffer.size, Need::Essential)
    }

    fn add_buffer(&mut self, size: usize, _: Need) -> Result<(), Errno> {
        self.empty_buffers.push_back(size);
        Ok(())
    }

    fn discard(&mut self, _: Buffer) {}

    fn note(&mut self, event: LaneEvent) {
        println!("{event:?}");
    }
}

#[test]
fn the_example_moves_a_write() {
    main();
}
