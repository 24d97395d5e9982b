// SPDX-License-Identifier: GPL-2.0-only

//! Receive buffers, while their owner holds them.

use crate::{
    channel::receive::{
        Arrival,
        Pages, //
    },
    cm::shared::Shared, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use support::Page;

/// The pages of a `struct ib_recv_wr`, which are mapped for one connection, and not posted.
///
/// It stays readable after the connection has ended. Dropping it does not sleep, but its memory and
/// its place in the receive queue stay taken until the connection is released.
/// [`Id::unmap`](crate::Id::unmap) frees both at once.
///
/// # Examples
///
/// ```
/// use rdma::{Buffer, Connection};
/// use support::{Page, Thread};
///
/// /// Takes a message's first page without a copy, and gives the connection a new one.
/// fn take_page(thread: Thread, connection: &Connection, mut buffer: Buffer) -> Result<Page> {
///     let mut page = Page::new(thread)?;
///     buffer.exchange(0, &mut page)?;
///     connection.receive_into(buffer)?;
///     Ok(page)
/// }
/// ```
pub struct Buffer {
    pub(crate) owner: Arc<Shared>,
    pub(crate) pages: KBox<Pages>,
}

impl Buffer {
    /// The contents of one of the pages, which a message fills in order.
    pub fn page(&self, index: usize) -> Option<&[u8]> {
        self.pages.all().get(index).map(Page::bytes)
    }

    /// The sizes of the pages.
    pub fn page_sizes(&self) -> impl ExactSizeIterator<Item = usize> + '_ {
        self.pages.all().iter().map(Page::size)
    }

    /// Swaps one of the pages with `page`, which takes out its contents without copying them.
    ///
    /// If `page` is of another size, or cannot be mapped, nothing changes. This needs interrupts on.
    pub fn exchange(&mut self, index: usize, page: &mut Page) -> Result {
        let mut resources = self.owner.channel.lock();
        let queue = resources.queues.as_mut().map(|queues| &mut queues.receive);
        self.pages.exchange(queue, index, page)
    }
}

/// A message that has arrived: a successful `struct ib_wc` of the receive queue.
///
/// Give its buffer back with [`receive_into`](crate::Id::receive_into), or no further message can use it.
/// [`Connection`](crate::Connection) has an example.
pub struct Received {
    /// The buffer that holds the message.
    pub buffer: Buffer,
    /// The length of the message.
    pub len: usize,
    /// The message's immediate data, in host byte order, if it has any.
    pub immediate: Option<u32>,
}

impl Received {
    /// The connection holds its arrivals without their owner, which avoids an `Arc` cycle.
    pub(crate) fn new(owner: &Arc<Shared>, arrival: Arrival) -> Self {
        Self {
            buffer: Buffer {
                owner: owner.clone(),
                pages: arrival.pages,
            },
            len: arrival.len,
            immediate: arrival.immediate,
        }
    }

    /// The part of the message that lies in the buffer's first page. That is the whole message if the
    /// buffer is from [`add_buffer`](crate::Id::add_buffer).
    pub fn bytes(&self) -> &[u8] {
        let page = self.buffer.page(0).unwrap_or_default();
        page.get(..self.len).unwrap_or(page)
    }
}
