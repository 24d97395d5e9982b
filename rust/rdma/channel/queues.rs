// SPDX-License-Identifier: GPL-2.0-only

//! A connection's verbs objects, from their creation to their end.

use super::{
    capacity::{
        QpCap,
        CHAIN, //
    },
    dma::Mapper,
    port::PortWatch,
    receive::{
        self,
        Arrival,
        Pages,
        ReceiveQueue, //
    },
    send::{
        SendQueue,
        SendWr,
        Staging, //
    },
    signals::{
        on_completion,
        on_queue_event,
        Signals, //
    }, //
};
use crate::{
    c,
    counts::{
        Counted,
        QUEUE_PAIRS, //
    },
    Failure,
    WcStatus, //
};
use core::time::Duration;
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    time::{
        delay::fsleep,
        Delta, //
    }, //
};
use support::{
    compat::ENOTCONN,
    fault::{
        self,
        Site, //
    },
    gfp,
    time,
    Deque,
    Fragment,
    Node,
    Thread, //
};

/// How long a device gets to flush its receives. Only a broken one needs more than a moment.
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

/// Completions that the owner has not yet collected. They survive the queues.
#[derive(Default)]
pub(crate) struct Completions {
    pub(crate) sent: usize,
    pub(crate) filled: Deque<Arrival>,
    /// No more will come.
    pub(crate) stopped: bool,
}

impl Completions {
    pub(crate) fn new(thread: Thread, cap: QpCap) -> Result<Self> {
        Ok(Self {
            filled: Deque::new(thread, cap.max_recv_wr)?,
            ..Self::default()
        })
    }
}

struct Pd(*mut c::ib_pd);

impl Drop for Pd {
    fn drop(&mut self) {
        // SAFETY: We own the domain, and the queue pair that used it is gone.
        unsafe { c::shim_ib_dealloc_pd(self.0) }
    }
}

struct Cq(*mut c::ib_cq);

impl Drop for Cq {
    fn drop(&mut self) {
        // SAFETY: We own the queue, and the queue pair that used it is gone.
        unsafe { c::shim_ib_destroy_cq(self.0) }
    }
}

/// The queue pair of this id.
struct Qp(*mut c::rdma_cm_id);

impl Qp {
    fn raw(&self) -> *mut c::ib_qp {
        // SAFETY: The id outlives its queues, and the field only changes when we are dropped.
        unsafe { (*self.0).qp }
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        // SAFETY: The id outlives its queues, and has a queue pair.
        unsafe { c::rdma_destroy_qp(self.0) }
    }
}

/// # Invariants
///
/// The id of `qp`, and with it the device, outlives this. The fields are declared in the order in
/// which they must go: memory is only unmapped and freed when the device cannot touch it any more.
pub(crate) struct Queues {
    _port: PortWatch,
    qp: Qp,
    cq: Cq,
    send: SendQueue,
    pub(crate) receive: ReceiveQueue,
    _pd: Pd,
    /// The NUMA node of the device.
    pub(crate) node: Node,
    /// Room for one call of `ib_poll_cq`.
    batch: KVec<c::ib_wc>,
    /// Staging or posting has failed, so the chains are in no state to be posted.
    broken: bool,
    _counted: Counted,
}

// SAFETY: Verbs objects and mappings are not tied to a task.
unsafe impl Send for Queues {}

impl Queues {
    /// # Safety
    ///
    /// `id` must be valid, have a route and no queue pair, and outlive the result. So must
    /// `signals`.
    pub(crate) unsafe fn new<S: Signals>(
        thread: Thread,
        id: *mut c::rdma_cm_id,
        signals: *const S,
        cap: QpCap,
        comp_vector: usize,
    ) -> Result<Self> {
        let count = |n: usize| {
            u16::try_from(n)
                .ok()
                .filter(|&n| n > 0)
                .map(u32::from)
                .ok_or(EINVAL)
        };
        let raw_cap = c::ib_qp_cap {
            max_send_wr: count(cap.max_send_wr)?,
            max_recv_wr: count(cap.max_recv_wr)?,
            max_send_sge: count(cap.max_send_sge)?,
            max_recv_sge: count(cap.max_recv_sge)?,
            ..Default::default()
        };
        // SAFETY: The id has a device, which it keeps.
        let device = unsafe { (*id).device };
        // SAFETY: The device is valid.
        let (node, vectors) = unsafe {
            (
                Node(c::shim_ibdev_to_node(device)),
                (*device).num_comp_vectors,
            )
        };
        let context = signals.cast_mut().cast();

        fault::point(Site::Setup)?;
        // SAFETY: The device is valid. Without flags, the domain gives no remote access to anything.
        let pd = Pd(from_err_ptr(unsafe { c::shim_ib_alloc_pd(device, 0) })?);
        // SAFETY: Mappings stay inside these queues, which the device outlives.
        let mapper = unsafe { Mapper::new(pd.0) };
        // SAFETY: The caller vouches for both, and the watch stays inside these queues.
        let port = unsafe { PortWatch::new(thread, id, signals) }?;
        // SAFETY: The id has a device, and this is its port.
        let iwarp = unsafe { c::shim_rdma_protocol_iwarp(device, (*id).port_num) };
        let mut send = SendQueue::new(thread, mapper, cap, node, iwarp)?;
        let receive = ReceiveQueue::new(thread, mapper, cap)?;
        let batch = KVec::from_elem(c::ib_wc::default(), CHAIN, gfp(thread)?)?;

        // There is room for every request, since a failure completes the unsignalled ones too.
        let attr = c::ib_cq_init_attr {
            cqe: raw_cap.max_send_wr + raw_cap.max_recv_wr,
            comp_vector: comp_vector.checked_rem(vectors as usize).unwrap_or(0) as u32,
            flags: 0,
        };
        fault::point(Site::Setup)?;
        // `ib_alloc_cq` would poll for us, but it reports through a callback for each request, and
        // this crate runs none of its caller's code. Its budgets and moderation are the price.
        // SAFETY: The device is valid, and the context is what the handler needs.
        let cq = Cq(from_err_ptr(unsafe {
            c::shim_ib_create_cq(
                device,
                Some(on_completion::<S>),
                Some(on_queue_event::<S>),
                context,
                &attr,
            )
        })?);
        // A first message can then show that the peer has had our reply.
        // SAFETY: The queue is valid.
        to_result(unsafe {
            c::shim_ib_req_notify_cq(cq.0, c::ib_cq_notify_flags_IB_CQ_NEXT_COMP)
        })?;

        // Verbs has no way to ask how much a device can send inline, other than to try.
        let create = |max_inline_data| {
            let mut attr = c::ib_qp_init_attr {
                event_handler: Some(on_queue_event::<S>),
                qp_context: context,
                send_cq: cq.0,
                recv_cq: cq.0,
                cap: c::ib_qp_cap {
                    max_inline_data,
                    ..raw_cap
                },
                sq_sig_type: c::ib_sig_type_IB_SIGNAL_REQ_WR,
                qp_type: c::ib_qp_type_IB_QPT_RC,
                ..Default::default()
            };
            // SAFETY: The id has no queue pair, the other objects are of its device, and the
            // context is what the handler needs.
            to_result(unsafe { c::rdma_create_qp(id, pd.0, &mut attr) })
                .map(|()| attr.cap.max_inline_data.min(max_inline_data) as usize)
        };
        fault::point(Site::Setup)?;
        send.max_inline = match cap.max_inline_data {
            0 => create(0),
            bytes => create(bytes.into()).or_else(|_| create(0)),
        }?;

        Ok(Self {
            _port: port,
            qp: Qp(id),
            cq,
            send,
            receive,
            _pd: pd,
            node,
            batch,
            broken: false,
            _counted: Counted::new(&QUEUE_PAIRS),
        })
    }

    /// Runs a step that leaves the chains inconsistent if it fails.
    fn unless_broken<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = if self.broken {
            Err(ENOTCONN)
        } else {
            step(self)
        };
        self.broken = result.is_err();
        result
    }

    pub(crate) fn push_send(&mut self, request: &mut SendWr<'_>) -> Result<Staging> {
        if self.send.chain_is_full() {
            // If this send is refused, the caller's `post` finds nothing left to signal.
            self.post(true)?;
        }
        self.unless_broken(|this| this.send.stage(request))
    }

    pub(crate) fn keep_mapped(&mut self, memory: Fragment) -> Result {
        self.send.keep_mapped(memory)
    }

    pub(crate) fn push_receive(&mut self, pages: KBox<Pages>) -> Result {
        if self.receive.chain_is_full() {
            self.post_receives()?;
        }
        self.unless_broken(|this| this.receive.push(pages))
    }

    pub(crate) fn post_receives(&mut self) -> Result {
        // SAFETY: The queue pair is the queue's, and is dropped first.
        self.unless_broken(|this| unsafe { this.receive.post(this.qp.raw()) })
    }

    /// Posts what is staged: receives first, since a send may tell the peer about them.
    pub(crate) fn post(&mut self, signal_last: bool) -> Result {
        self.post_receives()?;
        // SAFETY: The queue pair is the queue's, and is dropped first.
        self.unless_broken(|this| unsafe { this.send.post(this.qp.raw(), signal_last) })
    }

    /// Moves a batch of completions to `completions`, and tells how many there were and what failed.
    fn poll_cq(&mut self, completions: &mut Completions) -> (usize, Option<Failure>) {
        let room = self.batch.len() as c_int;
        // SAFETY: The queue is valid, and there is room for that many entries.
        let count = unsafe { c::shim_ib_poll_cq(self.cq.0, room, self.batch.as_mut_ptr()) };
        let Ok(count) = usize::try_from(count) else {
            return (0, Some(Failure::Call(EIO)));
        };
        let mut failure = None;
        for wc in self.batch.iter().take(count) {
            // SAFETY: Both variants of each union are plain numbers to us.
            let (wr_id, immediate) = unsafe { (wc.__bindgen_anon_1.wr_id, wc.ex.imm_data) };
            if wc.status != c::ib_wc_status_IB_WC_SUCCESS {
                failure.get_or_insert(Failure::Completion(WcStatus(wc.status)));
                if wr_id == receive::WR_ID {
                    self.receive.complete(0);
                }
            } else if wr_id != receive::WR_ID {
                completions.sent += self.send.complete(wr_id);
            } else if let Some(pages) = self.receive.complete(wc.byte_len as usize) {
                let has_immediate = wc.wc_flags & c::ib_wc_flags_IB_WC_WITH_IMM as c_int != 0;
                // There is room for every buffer.
                let _ = completions.filled.push(Arrival {
                    pages,
                    len: wc.byte_len as usize,
                    immediate: has_immediate.then_some(u32::from_be(immediate)),
                });
            }
        }
        (count, failure)
    }

    /// Collects a batch of completions, and tells whether there may be more. If not, the next one
    /// wakes the id's owner.
    pub(crate) fn poll(&mut self, completions: &mut Completions) -> Result<bool, Failure> {
        match self.poll_cq(completions) {
            (_, Some(failure)) => Err(failure),
            (CHAIN, None) => Ok(true),
            _ => {
                let flags = c::ib_cq_notify_flags_IB_CQ_NEXT_COMP
                    | c::ib_cq_notify_flags_IB_CQ_REPORT_MISSED_EVENTS;
                // SAFETY: The queue is valid.
                let missed = unsafe { c::shim_ib_req_notify_cq(self.cq.0, flags) };
                to_result(missed)?;
                Ok(missed > 0)
            }
        }
    }

    /// Disconnects, collects what the device had completed, and destroys everything.
    ///
    /// `ib_drain_qp` is of no use here: it waits without limit, and we need no completion to free
    /// a buffer. The wait is only so that no message is lost whose arrival the peer has been told of.
    pub(crate) fn stop(mut self, _: Thread, completions: &mut Completions) {
        // Once the queue pair has failed, some drivers report even good receives as flushed.
        while self.poll_cq(completions).0 > 0 {}
        let mut attr = c::ib_qp_attr {
            qp_state: c::ib_qp_state_IB_QPS_ERR,
            ..Default::default()
        };
        // SAFETY: The id and its queue pair are valid, and both calls check their state.
        unsafe {
            c::rdma_disconnect(self.qp.0);
            c::ib_modify_qp(
                self.qp.raw(),
                &mut attr,
                c::ib_qp_attr_mask_IB_QP_STATE as c_int,
            );
        }
        let deadline = time::now() + FLUSH_LIMIT;
        loop {
            if self.poll_cq(completions).0 > 0 {
                continue;
            }
            if self.receive.is_drained() || time::now() > deadline {
                break;
            }
            fsleep(Delta::from_millis(1));
        }
    }
}
