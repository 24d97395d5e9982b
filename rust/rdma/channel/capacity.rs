// SPDX-License-Identifier: GPL-2.0-only

//! The sizes of the queues.

/// The most requests that share a doorbell, and the most completions that are polled at once.
pub(crate) const CHAIN: usize = 32;

/// How many completions [`Connection::poll`](crate::Id::poll) collects, if there are as many.
pub const POLL_BATCH: usize = CHAIN;

/// The sizes of a connection's queues: a `struct ib_qp_cap`.
///
/// The first four must be at least 1, and within the limits of the [`Device`](crate::Device).
///
/// # Examples
///
/// ```
/// use rdma::QpCap;
///
/// /// For 8 messages in each direction, each in one piece.
/// const CAP: QpCap = QpCap {
///     max_send_wr: 8,
///     max_recv_wr: 8,
///     max_send_sge: 1,
///     max_recv_sge: 1,
///     max_inline_data: 0,
/// };
/// ```
#[derive(Clone, Copy, Debug)]
pub struct QpCap {
    /// The most sends that are not yet known to have completed.
    pub max_send_wr: usize,
    /// The most receive buffers.
    pub max_recv_wr: usize,
    /// The most fragments in a send, plus one if it has bytes too.
    pub max_send_sge: usize,
    /// The most pages in one receive buffer.
    pub max_recv_sge: usize,
    /// Sends without fragments go inline up to this length, unless the device refuses the number.
    ///
    /// Leave it at 0, except for a [driver](crate::Device::driver) that you know to send inline for the
    /// kernel. Others can accept the number, and then send wrong bytes.
    pub max_inline_data: u16,
}
