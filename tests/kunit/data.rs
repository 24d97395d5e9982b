// SPDX-License-Identifier: GPL-2.0-only

//! Sending and receiving through `rust/rdma`, and what becomes of the mappings.

use kernel::prelude::*;

#[kunit_tests(data)]
mod tests {
    use super::*;
    use crate::{
        io::vector::Vector,
        testing::rig::*, //
    };
    use kernel::page::PAGE_SIZE;
    use rdma::{
        Connection,
        Failure,
        LiveCounts,
        QpCap,
        SendWr,
        Staging,
        MAX_BYTES,
        POLL_BATCH, //
    };
    use support::{
        collect,
        fault::{
            self,
            Site, //
        },
        Deque,
        Fragment,
        Node,
        Page, //
    };

    /// Stages a signaled send.
    fn stage(
        connection: &Connection,
        mut fragments: KVec<Fragment>,
        bytes: &[&[u8]],
    ) -> Result<Staging> {
        let staging = connection.send(SendWr {
            fragments: Some(&mut fragments),
            bytes,
            signaled: true,
            ..SendWr::default()
        });
        fragments.is_empty().then_some(staging).ok_or(EIO)?
    }

    fn send_pages(connection: &Connection, fill: u8) -> Result {
        let mut page = Page::new(thread())?;
        page.bytes_mut().fill(fill);
        let mut fragments = collect(thread(), 2, || page.share(0..PAGE_SIZE))?;
        let message = SendWr {
            fragments: Some(&mut fragments),
            bytes: &[b"ta", b"il"],
            immediate: Some(7),
            signaled: false,
        };
        connection.send(message)?.into_result()?;
        connection.post(true)
    }

    fn wait_until_sent(connection: &Connection, count: usize) -> Outcome {
        let mut sent = 0;
        eventually!({
            sent += connection.poll(&mut Deque::default()).sent;
            sent == count
        });
        Ok(())
    }

    #[test]
    fn pages_are_sent_and_taken_out_with_one_unmap_for_each_map() -> Outcome {
        Rig::run(|rig| {
            let (near, far) = rig.pair()?;
            let idle = LiveCounts::take().mappings;
            for fill in 1..=20 {
                send_pages(&near, fill)?;
                check!(LiveCounts::take().mappings == idle + 2);
                let mut received = receive(&far)?;
                check!((received.len, received.immediate) == (2 * PAGE_SIZE + 4, Some(7)));
                check!(received
                    .buffer
                    .page(2)
                    .is_some_and(|page| page.starts_with(b"tail")));
                let mut page = Page::new(thread())?;
                received.buffer.exchange(1, &mut page)?;
                check!(page.bytes().iter().all(|&byte| byte == fill));
                far.receive_into(received.buffer)?;
                far.post(false)?;
                wait_until_sent(&near, 1)?;
                check!(LiveCounts::take().mappings == idle);
            }
            Ok(())
        })
    }

    #[test]
    fn a_compound_page_is_one_segment_and_its_buffer_can_make_room_for_another() -> Outcome {
        const SIZE: usize = 8 * PAGE_SIZE;
        Rig::run(|rig| {
            let (near, far) = rig.pair()?;
            for _ in 0..CAPACITY.max_recv_wr {
                send(&near, 1, b"x")?;
                far.unmap(receive(&far)?.buffer);
                far.receive_into(far.map(
                    thread(),
                    collect(thread(), 1, || Page::with_size(thread(), SIZE, Node::ANY))?,
                )?)?;
            }
            far.post(false)?;

            let mut page = Page::with_size(thread(), SIZE - 1, Node::ANY)?;
            page.bytes_mut().fill(3);
            check!(
                page.share(0..SIZE + 1).is_err() && page.share(1..SIZE)?.slice(0..SIZE).is_err()
            );
            let fragments = collect(thread(), 1, || page.share(1..SIZE)?.slice(1..SIZE - 1))?;
            check!(stage(&near, fragments, &[b"ok"])? == Staging::Staged);
            near.post(false)?;

            let mut received = receive(&far)?;
            check!((received.len, received.immediate) == (SIZE, None));
            check!(received.buffer.exchange(0, &mut Page::new(thread())?) == Err(EINVAL));
            let mut page = Page::with_size(thread(), SIZE, Node::ANY)?;
            received.buffer.exchange(0, &mut page)?;
            check!(page.bytes().starts_with(&[3]) && page.bytes().ends_with(b"\x03ok"));
            Ok(())
        })
    }

    #[test]
    fn memory_that_is_kept_mapped_is_sent_with_its_latest_bytes_and_no_new_mapping() -> Outcome {
        Rig::run(|rig| {
            let ((near, far), mut page) = (rig.pair()?, Page::new(thread())?);
            near.keep_mapped(page.share(8..64)?)?;
            let idle = LiveCounts::take().mappings;
            for (fill, range, mappings) in
                [(1, 8..64, 0), (2, 16..24, 0), (3, 0..16, 1), (4, 60..68, 1)]
            {
                page.bytes_mut()
                    .get_mut(range.clone())
                    .ok_or(Failed)?
                    .fill(fill);
                stage(
                    &near,
                    collect(thread(), 1, || page.share(range.clone()))?,
                    &[],
                )?
                .into_result()?;
                check!(LiveCounts::take().mappings == idle + mappings);
                near.post(false)?;
                let received = receive(&far)?;
                let bytes = received
                    .buffer
                    .page(0)
                    .and_then(|page| page.get(..received.len));
                check!(bytes == page.bytes().get(range));
                far.receive_into(received.buffer)?;
                far.post(false)?;
                wait_until_sent(&near, 1)?;
            }
            Ok(())
        })
    }

    #[test]
    fn a_send_that_meets_an_injected_mapping_failure_can_be_tried_again() -> Outcome {
        Rig::run(|rig| {
            let ((near, far), page) = (rig.pair()?, Page::new(thread())?);
            let idle = LiveCounts::take().mappings;
            let attempt = || stage(&near, collect(thread(), 2, || page.share(0..8))?, &[]);
            fault::arm(Site::Mapping, 2);
            check!(attempt()? == Staging::CannotMap && LiveCounts::take().mappings == idle);
            check!(attempt()? == Staging::Staged);
            near.post(false)?;
            check!(receive(&far)?.len == 16);
            Ok(())
        })
    }

    #[test]
    fn a_signaled_send_completes_the_silent_sends_before_it() -> Outcome {
        Rig::run(|rig| {
            let (near, far) = rig.pair()?;
            for _ in 1..CAPACITY.max_recv_wr {
                let message = SendWr {
                    bytes: &[&[9; MAX_BYTES]],
                    ..SendWr::default()
                };
                near.send(message)?.into_result()?;
            }
            near.post(false)?;
            check!(receive(&far)?.bytes() == [9; MAX_BYTES]);
            check!(near.poll(&mut Deque::default()).sent == 0);
            send(&near, 1, b"last")?;
            wait_until_sent(&near, CAPACITY.max_recv_wr)
        })
    }

    #[test]
    fn a_full_queue_takes_a_send_again_after_a_completion() -> Outcome {
        Rig::run(|rig| {
            let ((near, far), page) = (rig.pair()?, Page::new(thread())?);
            let attempt = || stage(&near, collect(thread(), 1, || page.share(0..8))?, &[]);
            (0..CAPACITY.max_send_wr).try_for_each(|_| attempt()?.into_result())?;
            check!(attempt()? == Staging::QueueFull);
            near.post(false)?;
            receive(&far)?;
            eventually!(near.poll(&mut Deque::default()).sent > 0);
            check!(attempt()? == Staging::Staged && near.status().is_ok());
            Ok(())
        })
    }

    /// The send that finds the queue full also makes the layer post a whole chain by itself.
    #[test]
    fn a_queue_that_silent_sends_have_filled_completes_after_a_signaling_post() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let cap = QpCap {
                max_send_wr: POLL_BATCH,
                max_recv_wr: POLL_BATCH,
                ..CAPACITY
            };
            let dialler = rig.route(FAR)?.create_qp(thread(), cap, 0)?;
            let dialler = dialler.connect(thread(), saying(&[]))?;
            let request = Rig::request(&listener)?.create_qp(thread(), cap, 0)?;
            (0..cap.max_recv_wr).try_for_each(|_| request.add_buffer(thread(), 1))?;
            let _far = request.accept_and_wait(thread(), saying(&[]), LIMIT)?;
            let near = reach(dialler)?;
            while near.send(SendWr::default())? == Staging::Staged {}
            near.post(true)?;
            wait_until_sent(&near, cap.max_send_wr)
        })
    }

    #[test]
    fn a_message_arrives_whole_on_both_sides_of_the_inline_limit() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let cap = QpCap {
                max_inline_data: 16,
                ..CAPACITY
            };
            let dialler = rig.route(FAR)?.create_qp(thread(), cap, usize::MAX)?;
            let dialler = dialler.connect(thread(), saying(&[]))?;
            let (far, near) = (Rig::answer(&listener)?, reach(dialler)?);
            for message in [&b"just sixteen, no"[..], b"and now seventeen"] {
                send(&near, 1, message)?;
                check!(receive(&far)?.bytes() == message);
            }
            Ok(())
        })
    }

    #[test]
    fn what_arrived_before_a_disconnect_can_be_read_after_it() -> Outcome {
        Rig::run(|rig| {
            let (near, far) = rig.pair()?;
            send(&near, 1, b"last words")?;
            wait_until_sent(&near, 1)?;
            drop(near);
            check!(failure(&far)? == Failure::Disconnected);
            check!(receive(&far)?
                .buffer
                .page(0)
                .is_some_and(|page| page.starts_with(b"last words")));
            check!(far.poll(&mut Deque::default()).finished);
            Ok(())
        })
    }

    #[test]
    fn a_long_message_and_a_foreign_buffer_are_refused() -> Outcome {
        Rig::run(|rig| {
            let (near, far) = rig.pair()?;
            send(&near, 1, b"mine")?;
            check!(near.receive_into(receive(&far)?.buffer) == Err(EINVAL));
            check!(send(&far, 1, &[0; MAX_BYTES + 1]) == Err(E2BIG));
            check!(failure(&far)? == Failure::Call(E2BIG));
            Ok(())
        })
    }

    #[test]
    fn an_injected_mapping_failure_leaves_no_mapping_behind() -> Outcome {
        Rig::run(|rig| {
            let (near, far) = rig.pair()?;
            send_pages(&near, 5)?;
            let (mut buffer, mut page) = (receive(&far)?.buffer, Page::new(thread())?);
            fault::arm(Site::Mapping, 1);
            check!(buffer.exchange(0, &mut page) == Err(ENOMEM));
            check!(
                buffer.page(0).is_some_and(|bytes| bytes.starts_with(&[5]))
                    && page.bytes().starts_with(&[0])
            );

            // The first fragment is mapped by the time the second fails.
            fault::arm(Site::Mapping, 2);
            check!(send_pages(&near, 6) == Err(ENOMEM));
            check!(near.status().is_ok());
            Ok(())
        })
    }

    #[test]
    fn completion_vectors_are_taken_from_the_last_and_used_evenly() -> Outcome {
        let take = || Vector::least_used(100);
        let [first, second] = [take(), take()];
        let numbers = [first.number(), second.number()];
        drop(first);
        let rest = [take(), take(), Vector::least_used(0)].map(|vector| vector.number());
        check!(numbers == [99, 98] && rest == [99, 97, 0]);
        Ok(())
    }
}
