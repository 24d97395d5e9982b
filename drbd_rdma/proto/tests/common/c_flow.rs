// SPDX-License-Identifier: GPL-2.0-only

//! The C transport's rules for credits and lanes, behind the methods of a [`proto::Flow`].
//!
//! It never enlarges its window, and does not try a grant again that it could not pay for.

use proto::{Arrival, Fate, Grant, PerStream, Send, Seq, Stream, Violation};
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
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Lane {
    ours: PerStream<u32>,
    posted: PerStream<u32>,
    announced: PerStream<u32>,
    grant_due: bool,
    retired: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Entry {
    Unsent,
    Posted(usize),
    Delivered,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CFlow {
    sizes: CSizes,
    lanes: [Option<Lane>; 4],
    oldest: PerStream<Seq>,
    logs: PerStream<VecDeque<Entry>>,
}

impl CFlow {
    pub fn new(sizes: CSizes, first: Seq) -> Self {
        Self {
            sizes,
            lanes: Default::default(),
            oldest: PerStream::new(first, first),
            logs: PerStream::default(),
        }
    }

    fn lane(&mut self, index: usize) -> &mut Lane {
        self.lanes[index].as_mut().unwrap()
    }

    /// The lanes that may carry payload.
    fn solvent(&self, stream: Stream) -> Vec<usize> {
        let can_send = |lane: &Lane| !lane.retired && lane.ours[stream] >= 2;
        (0..self.lanes.len())
            .filter(|&index| self.lanes[index].as_ref().is_some_and(can_send))
            .collect()
    }

    pub fn join(&mut self) -> Option<usize> {
        let index = self.lanes.iter().position(Option::is_none)?;
        self.lanes[index] = Some(Lane {
            ours: PerStream::new(0, 1),
            posted: self.sizes.window,
            announced: PerStream::new(0, 1),
            grant_due: true,
            retired: false,
        });
        Some(index)
    }

    pub fn retire(&mut self, index: usize) {
        self.lane(index).retired = true;
    }

    /// Sends again whatever has not completed, unless no lane has a credit for it just now.
    pub fn remove(&mut self, index: usize, _transient: bool) -> Fate {
        self.lanes[index] = None;
        let mut lost = self.lanes.iter().all(Option::is_none);
        for stream in Stream::BOTH {
            let stranded = self.solvent(stream).is_empty();
            for entry in &mut self.logs[stream] {
                if *entry == Entry::Posted(index) {
                    *entry = Entry::Unsent;
                    lost |= stranded;
                }
            }
        }
        if lost {
            Fate::Ended
        } else {
            Fate::Continues
        }
    }

    pub fn has_room(&self, stream: Stream) -> bool {
        self.logs[stream].len() < self.sizes.sends[stream] as usize
    }

    pub fn is_hungry(&self, stream: Stream) -> bool {
        self.has_room(stream)
    }

    pub fn push(&mut self, stream: Stream) -> bool {
        self.logs[stream].push_back(Entry::Unsent);
        true
    }

    pub fn pop(&mut self, stream: Stream) -> bool {
        let delivered = self.logs[stream].front() == Some(&Entry::Delivered);
        if delivered {
            self.logs[stream].pop_front();
            self.oldest[stream] = self.oldest[stream].plus(1);
        }
        delivered
    }

    pub fn place(&self, stream: Stream, seq: Seq) -> Option<usize> {
        seq.since(self.oldest[stream])
    }

    fn grant(&mut self, index: usize) -> Option<Send> {
        let lane = self.lane(index);
        let due = std::mem::take(&mut lane.grant_due) && lane.posted != lane.announced;
        let payer = Stream::BOTH
            .into_iter()
            .find(|&s| due && lane.ours[s] > 0)?;
        let [data, control] = Stream::BOTH.map(|s| lane.posted[s] - lane.announced[s]);
        lane.ours[payer] -= 1;
        lane.announced = lane.posted;
        let credits = PerStream::new(data, control);
        Some(Send::Grant(Grant { credits, payer }))
    }

    fn payload(&mut self, index: usize, stream: Stream) -> Option<Send> {
        let place = self.logs[stream].iter().position(|&e| e == Entry::Unsent)?;
        let seq = self.oldest[stream].plus(place);
        let lanes = self.solvent(stream);
        // The real one takes turns by the clock.
        if lanes[(seq.get() as usize).checked_rem(lanes.len())?] != index {
            return None;
        }
        self.logs[stream][place] = Entry::Posted(index);
        self.lane(index).ours[stream] -= 1;
        Some(Send::Payload(stream, seq))
    }

    pub fn next(&mut self, index: usize) -> Option<(Send, bool)> {
        if self.lane(index).retired {
            return None;
        }
        let send = (self.grant(index))
            .or_else(|| self.payload(index, Stream::Control))
            .or_else(|| self.payload(index, Stream::Data))?;
        Some((send, true))
    }

    pub fn end_chain(&mut self, _index: usize, _pinning: bool) -> bool {
        true
    }

    pub fn piggyback(&mut self, _index: usize) -> PerStream<u32> {
        unreachable!("the C transport only has plain messages")
    }

    pub fn sent(&mut self, _index: usize, send: Send) {
        if let Send::Payload(stream, seq) = send {
            let place = self.place(stream, seq).unwrap();
            self.logs[stream][place] = Entry::Delivered;
        }
    }

    fn charge(&mut self, index: usize, stream: Stream) -> Result<(), Violation> {
        let announced = &mut self.lane(index).announced[stream];
        *announced = announced.checked_sub(1).ok_or(Violation::NoCredit)?;
        Ok(())
    }

    fn check_shortage(&mut self, index: usize, stream: Stream) {
        let divisor = self.sizes.divisor[stream];
        let lane = self.lane(index);
        lane.grant_due |= lane.announced[stream] < lane.posted[stream] / divisor;
    }

    pub fn granted(&mut self, index: usize, grant: Grant) -> Result<(), Violation> {
        self.charge(index, grant.payer)?;
        for stream in Stream::BOTH {
            self.lane(index).ours[stream] += grant.credits[stream];
        }
        self.check_shortage(index, grant.payer);
        Ok(())
    }

    /// It takes every message for a fresh one.
    pub fn arrived(
        &mut self,
        index: usize,
        stream: Stream,
        _seq: Seq,
        _credits: PerStream<u32>,
    ) -> Result<Arrival, Violation> {
        self.charge(index, stream)?;
        self.lane(index).posted[stream] -= 1;
        Ok(Arrival::Fresh)
    }

    pub fn emptied(&mut self, index: usize, stream: Stream) {
        let batch = self.sizes.sends[stream] / 8;
        let lane = self.lane(index);
        lane.posted[stream] += 1;
        let announced = lane.announced[stream];
        lane.grant_due |= lane.posted[stream] - announced > batch || announced < batch;
        self.check_shortage(index, stream);
    }
}
