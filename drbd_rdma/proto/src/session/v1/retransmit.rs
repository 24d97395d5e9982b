// SPDX-License-Identifier: GPL-2.0-only

//! The messages of one stream, from DRBD's send until the peer has them.
//!
//! ```text
//! unused -> open --seal--> Unsent --> Posted --> Delivered --release--> unused
//!                            ^          |
//!                            +--recall--+   when its lane is lost
//! ```
//!
//! One message at a time is *open*, and takes what DRBD writes. Sealing gives it its sequence
//! number. All memory is allocated up front.

use crate::{
    config::plan::MessagePlan,
    driver::{
        Driver,
        Need,
        Payload, //
    },
    error::Errno,
    session::ring::Ring,
    stream::Stream,
    wire::{
        frame::{
            Packer,
            SMALL, //
        },
        seq::Seq, //
    }, //
};

/// How far a sealed message has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Delivery {
    Unsent,
    /// It is on the lane with this index.
    Posted(usize),
    Delivered,
}

/// A message that we send.
#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct Outgoing<D: Driver> {
    pub(super) packer: Packer,
    pub(super) blocks: D::Vec<D::Fragment>,
    /// The bytes that are not in blocks.
    pub(super) tail: D::Bytes,
    /// The spare pages behind those blocks that had to be copied.
    copies: D::Vec<D::Bytes>,
    delivery: Delivery,
}

impl<D: Driver> Outgoing<D> {
    /// Whether some of its blocks are DRBD's own pages.
    pub(super) fn has_drbds_pages(&self) -> bool {
        self.blocks.len() > self.copies.len()
    }

    fn has_unposted_pages(&self) -> bool {
        self.delivery == Delivery::Unsent && self.has_drbds_pages()
    }
}

#[cfg_attr(not(MODULE), derive(Clone, Debug, PartialEq, Eq, Hash))]
pub(super) struct RetransmitQueue<D: Driver> {
    /// What a message's packer starts as.
    empty: Packer,
    /// The most blocks in a message that every lane so far could send.
    most_blocks: usize,
    open: Outgoing<D>,
    sealed: Ring<D, Outgoing<D>>,
    /// There is one for each free place in `sealed`.
    unused: D::Vec<Outgoing<D>>,
    spare_pages: D::Vec<D::Bytes>,
    /// The number of the first message in `sealed`.
    oldest: Seq,
    /// No message before this one is unsent.
    cursor: Seq,
    /// The length of all sealed messages.
    sealed_bytes: usize,
}

impl<D: Driver> RetransmitQueue<D> {
    pub(super) fn new(
        driver: &D,
        plan: &MessagePlan,
        stream: Stream,
        first: Seq,
    ) -> Result<D::Box<Self>, Errno> {
        let empty = Packer::new(plan.framing, stream, plan.block);
        let (blocks, tail, spare_pages) = match stream {
            Stream::Data => (plan.framing.blocks(), plan.block, plan.spare_pages),
            Stream::Control => (0, SMALL, 0),
        };
        let message = || {
            Ok(Outgoing {
                packer: empty.clone(),
                blocks: driver.vec(blocks, Need::Essential)?,
                tail: driver.bytes(tail, Need::Essential)?,
                copies: driver.vec(blocks, Need::Essential)?,
                delivery: Delivery::Unsent,
            })
        };
        driver.boxed(Self {
            open: message()?,
            sealed: Ring::new(driver, plan.in_flight[stream])?,
            unused: driver.collect(plan.in_flight[stream], message)?,
            spare_pages: driver
                .collect(spare_pages, || driver.bytes(plan.block, Need::Essential))?,
            empty,
            most_blocks: blocks,
            oldest: first,
            cursor: first,
            sealed_bytes: 0,
        })
    }

    /// How many bytes have been accepted and not yet released.
    pub(super) fn bytes(&self) -> usize {
        self.sealed_bytes + self.open.packer.len()
    }

    pub(super) fn oldest(&self) -> Seq {
        self.oldest
    }

    /// All messages that have not been released, oldest first.
    fn messages(&self) -> impl Iterator<Item = &Outgoing<D>> {
        let sealed = (0..).map_while(|place| self.sealed.get(place));
        sealed.chain([&self.open])
    }

    /// Whether any message is waiting to be posted, and has some of DRBD's pages.
    pub(super) fn has_unposted_pages(&self) -> bool {
        self.messages().any(Outgoing::has_unposted_pages)
    }

    /// Whether the oldest message is such a one.
    pub(super) fn starts_with_unposted_pages(&self) -> bool {
        (self.messages().next()).is_some_and(Outgoing::has_unposted_pages)
    }

    /// From now on, puts no more than `most` blocks into a message.
    pub(super) fn limit_blocks(&mut self, most: usize) {
        self.most_blocks = self.most_blocks.min(most);
    }

    /// Whether the open message has bytes, and there is room to seal it.
    pub(super) fn can_seal(&self) -> bool {
        !self.open.packer.is_empty() && !self.sealed.is_full()
    }

    /// Takes as much of `payload` as there is room for, and seals each message that fills.
    pub(super) fn write(&mut self, payload: &mut impl Payload<D>) -> Result<(), Errno> {
        while payload.remaining() > 0 {
            let Outgoing { packer, tail, .. } = &mut self.open;
            if packer.wants_block(payload.remaining()) {
                if packer.has_room_for_block(self.most_blocks) {
                    let Some(block) = self.next_block(payload)? else {
                        break;
                    };
                    D::push(&mut self.open.blocks, block)?;
                    self.open.packer.push_block();
                    continue;
                }
            } else if let Some(room) = packer.push_bytes(tail, payload.remaining()) {
                payload.read(room);
                continue;
            }
            if !self.can_seal() {
                break;
            }
            self.seal();
        }
        Ok(())
    }

    /// Takes a block from `payload`, unless it needs a copy and no page is spare.
    fn next_block(&mut self, payload: &mut impl Payload<D>) -> Result<Option<D::Fragment>, Errno> {
        if let Some(block) = payload.share(self.empty.block()) {
            return Ok(Some(block));
        }
        let Some(mut page) = D::pop(&mut self.spare_pages) else {
            return Ok(None);
        };
        payload.read(&mut page);
        let block = D::share(&page, 0..page.len())?;
        D::push(&mut self.open.copies, page)?;
        Ok(Some(block))
    }

    /// Gives the open message its number, if [`Self::can_seal`].
    pub(super) fn seal(&mut self) {
        if let Some(fresh) = D::pop(&mut self.unused) {
            let message = core::mem::replace(&mut self.open, fresh);
            self.sealed_bytes += message.packer.len();
            self.sealed.push(message);
        }
    }

    pub(super) fn get(&self, seq: Seq) -> Option<&Outgoing<D>> {
        self.sealed.get(seq.since(self.oldest)?)
    }

    /// Notes how far a message has got, unless it has already been released.
    fn set(&mut self, seq: Seq, delivery: Delivery) {
        if let Some(message) = seq
            .since(self.oldest)
            .and_then(|place| self.sealed.get_mut(place))
        {
            message.delivery = delivery;
        }
    }

    /// The first sealed message at or after `from` that is `wanted`.
    fn find(&self, from: Seq, wanted: impl Fn(Delivery) -> bool) -> Option<Seq> {
        (from.since(self.oldest).unwrap_or(0)..self.sealed.len())
            .find(|&place| {
                self.sealed
                    .get(place)
                    .is_some_and(|message| wanted(message.delivery))
            })
            .map(|place| self.oldest.plus(place))
    }

    pub(super) fn first_unsent(&self) -> Option<Seq> {
        self.find(self.cursor, |delivery| delivery == Delivery::Unsent)
    }

    pub(super) fn first_undelivered(&self, from: Seq) -> Option<Seq> {
        self.find(from, |delivery| delivery != Delivery::Delivered)
    }

    /// Notes that the first unsent message, `seq`, is now on `lane`.
    pub(super) fn posted(&mut self, seq: Seq, lane: usize) {
        self.set(seq, Delivery::Posted(lane));
        self.cursor = seq.plus(1);
    }

    pub(super) fn delivered(&mut self, seq: Seq) {
        self.set(seq, Delivery::Delivered);
    }

    /// Makes what was on `lane` unsent again, and tells whether there was any.
    pub(super) fn recall(&mut self, lane: usize) -> bool {
        let mut any = false;
        for message in self.sealed.items_mut() {
            if message.delivery == Delivery::Posted(lane) {
                message.delivery = Delivery::Unsent;
                any = true;
            }
        }
        self.cursor = self.oldest;
        any
    }

    /// Releases the oldest messages that the peer has, and tells whether there were any.
    pub(super) fn release(&mut self) -> bool {
        let before = self.oldest;
        let delivered = |message: &Outgoing<D>| message.delivery == Delivery::Delivered;
        while let Some(mut message) = self.sealed.pop_if(delivered) {
            self.oldest = self.oldest.plus(1);
            self.sealed_bytes -= message.packer.len();
            (message.packer, message.delivery) = (self.empty.clone(), Delivery::Unsent);
            while D::pop(&mut message.blocks).is_some() {}
            // Everything goes back to where it came from, so there is room.
            while let Some(page) = D::pop(&mut message.copies) {
                let _ = D::push(&mut self.spare_pages, page);
            }
            let _ = D::push(&mut self.unused, message);
        }
        self.oldest != before
    }
}
