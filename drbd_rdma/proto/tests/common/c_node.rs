// SPDX-License-Identifier: GPL-2.0-only

//! A model of the C transport's rules for credits and lanes.
//!
//! It never enlarges its window, and does not try a grant again that it could not pay for.

use super::{
    host::{pattern, Write},
    net::Fault,
    queue_pair::{Buffer, Name, Packet, QueuePair, Work},
};
use proto::{Grant, Immediate, Link, Need, PerStream, Queues, Seq, Stream, BLOCK};
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CSizes {
    /// The receive buffers of a lane.
    pub window: PerStream<u32>,
    /// The most sends in flight. An eighth of it is the batch in which credits return.
    pub sends: PerStream<u32>,
    /// The peer is short of credits below this fraction of the posted buffers.
    pub divisor: PerStream<u32>,
}

impl CSizes {
    pub const DEFAULT: Self = Self {
        window: PerStream::new(129, 4),
        sends: PerStream::new(258, 8),
        divisor: PerStream::new(8, 8),
    };

    /// Those of a node with pages of this size, and with this `rcvbuf-size` and
    /// `rdma-ctrl-rcvbuf-size`. A buffer setting counts in blocks, whatever the page size.
    pub fn on_host(page_size: u32, receive: PerStream<u32>) -> Self {
        let blocks = |settings: PerStream<u32>| {
            let set = |stream| Some(settings[stream]).filter(|&bytes| bytes > 0);
            let data = set(Stream::Data).unwrap_or((1 << 20) + 2 * page_size);
            let control = set(Stream::Control).unwrap_or((data / 64).max(8 * page_size));
            PerStream::new(data / BLOCK as u32, control / BLOCK as u32)
        };
        Self {
            window: PerStream::from_fn(|stream| blocks(receive)[stream] / 2),
            sends: blocks(PerStream::default()),
            ..Self::DEFAULT
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Lane {
    link: QueuePair,
    ours: PerStream<u32>,
    posted: PerStream<u32>,
    announced: PerStream<u32>,
    grant_due: bool,
    send_queue: VecDeque<Immediate>,
}

impl Lane {
    fn send(&mut self, packet: Packet, payer: Stream) {
        self.ours[payer] -= 1;
        self.send_queue.push_back(packet.kind());
        self.link.push(Work {
            packet,
            signal: true,
        });
        self.link.post(false).unwrap();
    }

    fn grant(&mut self) {
        let due = std::mem::take(&mut self.grant_due) && self.posted != self.announced;
        if let Some(payer) = Stream::BOTH.into_iter().find(|&s| due && self.ours[s] > 0) {
            let credits = PerStream::from_fn(|s| self.posted[s] - self.announced[s]);
            self.announced = self.posted;
            self.send(Packet::grant(Grant { credits, payer }), payer);
        }
    }

    fn charge(&mut self, stream: Stream) -> Result<(), Fault> {
        self.announced[stream] = self.announced[stream]
            .checked_sub(1)
            .ok_or(Fault::Violation)?;
        Ok(())
    }

    fn repost(&mut self, stream: Stream, buffer: Buffer, sizes: &CSizes) {
        self.link
            .give_back(buffer)
            .and_then(|()| self.link.post(false))
            .unwrap();
        self.grant_due |= self.announced[stream] < self.posted[stream] / sizes.divisor[stream];
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Delivery {
    Unsent,
    Posted(usize),
    Delivered,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CNode {
    sizes: CSizes,
    /// By path.
    lanes: [Option<Lane>; 4],
    oldest: PerStream<Seq>,
    outgoing: PerStream<VecDeque<(Delivery, Packet)>>,
    next: PerStream<Seq>,
    /// In order of sequence number.
    incoming: PerStream<Vec<(Seq, Buffer)>>,
    pub writes: PerStream<Write>,
    pub over: bool,
}

impl CNode {
    pub fn new(sizes: CSizes, first: Seq) -> Self {
        Self {
            sizes,
            lanes: Default::default(),
            oldest: PerStream::new(first, first),
            outgoing: PerStream::default(),
            next: PerStream::new(first, first),
            incoming: PerStream::default(),
            writes: PerStream::default(),
            over: false,
        }
    }

    pub fn join(&mut self, name: Name) {
        let window = self.sizes.window;
        let queues = Queues {
            sends: usize::MAX,
            segments: 1,
            receives: usize::MAX,
            receive_segments: 1,
        };
        let mut link = QueuePair::new(name, queues, BLOCK);
        (0..window.data + window.control)
            .for_each(|_| link.add_buffer(BLOCK, Need::Essential).unwrap());
        self.lanes[name.path] = Some(Lane {
            link,
            ours: PerStream::new(0, 1),
            posted: window,
            announced: PerStream::new(0, 1),
            grant_due: true,
            send_queue: VecDeque::new(),
        });
        self.transmit();
    }

    pub fn link(&mut self, path: usize) -> Option<&mut QueuePair> {
        Some(&mut self.lanes[path].as_mut()?.link)
    }

    /// The paths whose lanes may carry payload.
    fn solvent(&self, stream: Stream) -> Vec<usize> {
        let can_send = |lane: &Lane| lane.link.error.is_none() && lane.ours[stream] >= 2;
        (0..self.lanes.len())
            .filter(|&path| self.lanes[path].as_ref().is_some_and(can_send))
            .collect()
    }

    /// Takes what it can of the writes, and posts what it can.
    pub fn transmit(&mut self) {
        let lanes = self.lanes.iter_mut().flatten();
        lanes
            .filter(|lane| lane.link.error.is_none())
            .for_each(Lane::grant);
        for stream in [Stream::Control, Stream::Data] {
            let (write, queue) = (&mut self.writes[stream], &mut self.outgoing[stream]);
            while write.remaining > 0 && queue.len() < self.sizes.sends[stream] as usize {
                let immediate = Immediate::Payload(stream, self.oldest[stream].plus(queue.len()));
                let len = write.remaining.min(BLOCK);
                let packet =
                    Packet::new(Some(immediate.encode()), pattern(write.advance(len), len));
                queue.push_back((Delivery::Unsent, packet));
            }
            while self.send_next(stream).is_some() {}
        }
    }

    fn send_next(&mut self, stream: Stream) -> Option<()> {
        let place = self.outgoing[stream]
            .iter()
            .position(|m| m.0 == Delivery::Unsent)?;
        let (paths, seq) = (self.solvent(stream), self.oldest[stream].plus(place));
        // The real one takes turns by the clock.
        let path = paths[(seq.get() as usize).checked_rem(paths.len())?];
        let (delivery, packet) = &mut self.outgoing[stream][place];
        *delivery = Delivery::Posted(path);
        self.lanes[path].as_mut()?.send(packet.clone(), stream);
        Some(())
    }

    pub fn poll(&mut self) -> Result<(), Fault> {
        for path in 0..self.lanes.len() {
            let Some(mut lane) = self.lanes[path].take() else {
                continue;
            };
            let polled = lane.link.poll();
            for sent in lane.send_queue.drain(..polled.sent) {
                if let Immediate::Payload(stream, seq) = sent {
                    self.delivered(stream, seq);
                }
            }
            while let Some(received) = lane.link.next_received() {
                self.receive(&mut lane, received.buffer)?;
            }
            match polled.finished {
                true => self.resend(path),
                false => self.lanes[path] = Some(lane),
            }
        }
        self.transmit();
        Ok(())
    }

    fn delivered(&mut self, stream: Stream, seq: Seq) {
        let (queue, oldest) = (&mut self.outgoing[stream], &mut self.oldest[stream]);
        queue[seq.since(*oldest).unwrap()].0 = Delivery::Delivered;
        while queue.front().is_some_and(|m| m.0 == Delivery::Delivered) {
            queue.pop_front();
            *oldest = oldest.plus(1);
        }
    }

    fn receive(&mut self, lane: &mut Lane, buffer: Buffer) -> Result<(), Fault> {
        let Immediate::Payload(stream, seq) = buffer.packet.kind() else {
            let grant = Grant::decode(&buffer.packet.bytes()).unwrap();
            lane.charge(grant.payer)?;
            lane.ours = PerStream::from_fn(|s| lane.ours[s] + grant.credits[s]);
            lane.repost(grant.payer, buffer, &self.sizes);
            return Ok(());
        };
        lane.charge(stream)?;
        lane.posted[stream] -= 1;
        // The real one would keep a duplicate, and wait for ever for its turn.
        let (queue, next) = (&mut self.incoming[stream], self.next[stream]);
        let ahead = seq.since(next).ok_or(Fault::DuplicateTowardsC)?;
        let place = queue.binary_search_by_key(&Some(ahead), |m| m.0.since(next));
        queue.insert(place.err().ok_or(Fault::DuplicateTowardsC)?, (seq, buffer));
        Ok(())
    }

    /// Sends again whatever a lost lane had not completed, unless no lane has a credit for it.
    fn resend(&mut self, path: usize) {
        self.over |= self.lanes.iter().all(Option::is_none);
        for stream in Stream::BOTH {
            let stranded = self.solvent(stream).is_empty();
            for (delivery, _) in &mut self.outgoing[stream] {
                if *delivery == Delivery::Posted(path) {
                    *delivery = Delivery::Unsent;
                    self.over |= stranded;
                }
            }
        }
    }

    pub fn is_ready(&self, stream: Stream) -> bool {
        self.incoming[stream]
            .first()
            .is_some_and(|m| m.0 == self.next[stream])
    }

    pub fn read_message(&mut self, stream: Stream) -> Option<Vec<u8>> {
        let (seq, buffer) = self
            .is_ready(stream)
            .then(|| self.incoming[stream].remove(0))?;
        let bytes = buffer.packet.bytes();
        self.next[stream] = seq.plus(1);
        if let Some(lane) = self
            .lanes
            .iter_mut()
            .flatten()
            .find(|lane| lane.link.owns(&buffer))
        {
            let (batch, announced) = (self.sizes.sends[stream] / 8, lane.announced[stream]);
            lane.posted[stream] += 1;
            lane.grant_due |= lane.posted[stream] - announced > batch || announced < batch;
            lane.repost(stream, buffer, &self.sizes);
        }
        self.transmit();
        Some(bytes)
    }
}
