// SPDX-License-Identifier: GPL-2.0-only

//! The messages of one stream, from DRBD's send until the peer has them.
//!
//! A message is *open* while bytes can be added, then *sealed* into the log, from which lanes post
//! it, and *released* for reuse when it has been delivered. All memory is allocated up front.

use drbd::Payload;
use kernel::prelude::*;
use proto::{
    Flow,
    Packer,
    Plan,
    Stream,
    BLOCK,
    SMALL, //
};
use support::{
    collect,
    gfp,
    Deque,
    Fragment,
    Page, //
};

/// The bytes of a message that are not in blocks.
pub(super) enum Tail {
    /// This can be too long for a lane to copy, so it is in a page that a device can be given.
    Data(Page),
    Control(KVec<u8>),
}

impl Tail {
    fn new(stream: Stream) -> Result<Self> {
        Ok(match stream {
            Stream::Data => Self::Data(Page::new()?),
            Stream::Control => Self::Control(KVec::from_elem(0, SMALL, gfp()?)?),
        })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Data(page) => page.bytes(),
            Self::Control(bytes) => bytes,
        }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Data(page) => page.bytes_mut(),
            Self::Control(bytes) => bytes,
        }
    }
}

pub(super) struct Outgoing {
    pub(super) packer: Packer,
    pub(super) blocks: KVec<Fragment>,
    pub(super) tail: Tail,
    /// The spare pages behind those blocks that had to be copied.
    copies: KVec<Page>,
}

pub(super) struct Outbox {
    stream: Stream,
    empty: Packer,
    open: KBox<Outgoing>,
    log: Deque<KBox<Outgoing>>,
    unused: KVec<KBox<Outgoing>>,
    spare_pages: KVec<Page>,
    /// The length of all messages in the log.
    logged: usize,
    /// DRBD has more to send, so the open message waits for that unless it is full.
    pub(super) held: bool,
}

impl Outbox {
    pub(super) fn new(plan: &Plan, stream: Stream) -> Result<Self> {
        let empty = Packer::new(plan.framing, stream);
        let (blocks, spare_pages) = match stream {
            Stream::Data => (plan.framing.blocks(), plan.spare_pages()),
            Stream::Control => (0, 0),
        };
        let message = || -> Result<_> {
            let message = Outgoing {
                packer: empty.clone(),
                blocks: KVec::with_capacity(blocks, gfp()?)?,
                tail: Tail::new(stream)?,
                copies: KVec::with_capacity(blocks, gfp()?)?,
            };
            Ok(KBox::new(message, gfp()?)?)
        };
        Ok(Self {
            stream,
            open: message()?,
            log: Deque::new(plan.log[stream])?,
            unused: collect(plan.log[stream], message)?,
            spare_pages: collect(spare_pages, Page::new)?,
            empty,
            logged: 0,
            held: false,
        })
    }

    /// How many bytes have been accepted and not yet delivered.
    pub(super) fn len(&self) -> usize {
        self.logged + self.open.packer.len()
    }

    pub(super) fn get(&self, place: usize) -> Option<&Outgoing> {
        self.log.get(place).map(|message| &**message)
    }

    /// Takes as much of `payload` as there is room for.
    pub(super) fn write(&mut self, payload: &mut Payload<'_>, flow: &mut Flow) -> Result {
        while payload.remaining() > 0 {
            let Outgoing { packer, tail, .. } = &mut *self.open;
            if packer.wants_block(payload.remaining()) {
                if packer.has_room_for_block() {
                    if !self.write_block(payload)? {
                        break;
                    }
                    continue;
                }
            } else if let Some(room) = packer.push_bytes(tail.bytes_mut(), payload.remaining()) {
                payload.read(room);
                continue;
            }
            if !self.seal(flow) {
                break;
            }
        }
        Ok(())
    }

    /// Adds a block to the open message, unless it needs a copy and no page is spare.
    fn write_block(&mut self, payload: &mut Payload<'_>) -> Result<bool> {
        let block = match payload.share(BLOCK) {
            Some(block) => block,
            None => {
                let Some(mut page) = self.spare_pages.pop() else {
                    return Ok(false);
                };
                payload.read(page.bytes_mut().get_mut(..BLOCK).ok_or(EINVAL)?);
                let block = page.share(0..BLOCK)?;
                self.open.copies.push_within_capacity(page)?;
                block
            }
        };
        self.open.blocks.push_within_capacity(block)?;
        self.open.packer.push_block();
        Ok(true)
    }

    /// Moves the open message to the log, if there is room.
    fn seal(&mut self, flow: &mut Flow) -> bool {
        let fresh = flow
            .has_room(self.stream)
            .then(|| self.unused.pop())
            .flatten();
        let Some(fresh) = fresh else { return false };
        let sealed = core::mem::replace(&mut self.open, fresh);
        self.logged += sealed.packer.len();
        self.log.push(sealed).is_ok() && flow.push(self.stream)
    }

    /// Seals the open message if it should leave now. Until then, it may as well grow.
    pub(super) fn feed(&mut self, flow: &mut Flow) {
        if !self.held && !self.open.packer.is_empty() && flow.should_seal(self.stream) {
            self.seal(flow);
        }
    }

    /// Releases the messages that the peer has, and tells whether there were any.
    pub(super) fn release(&mut self, flow: &mut Flow) -> bool {
        let before = self.log.len();
        while let Some(mut message) = flow.pop(self.stream).then(|| self.log.pop()).flatten() {
            self.logged -= message.packer.len();
            message.packer = self.empty.clone();
            message.blocks.clear();
            // Everything goes back to where it came from, so there is room.
            while let Some(page) = message.copies.pop() {
                let _ = self.spare_pages.push_within_capacity(page);
            }
            let _ = self.unused.push_within_capacity(message);
        }
        self.log.len() < before
    }
}
