// SPDX-License-Identifier: GPL-2.0-only

//! A peer that breaks the plain protocol or the handshake is disconnected, with the right reason.

use kernel::prelude::*;

#[kunit_tests(misbehaving_peer)]
mod tests {
    use super::*;
    use crate::{
        budget,
        testing::rig::*, //
    };
    use kernel::page::PAGE_SIZE;
    use proto::{
        Grant,
        Immediate,
        PathError,
        PerStream,
        Seq,
        Stream,
        Violation, //
    };
    use rdma::{
        Connection,
        Failure,
        LiveCounts,
        Rejection, //
    };

    const GRANT: u32 = 2 << 30;

    fn grant(data: u32) -> [u8; 16] {
        Grant {
            credits: PerStream::new(data, 0),
            payer: Stream::Control,
        }
        .encode()
    }

    fn data(peer: &Connection, seq: u32, bytes: &[u8]) -> Result {
        send(
            peer,
            Immediate::Payload(Stream::Data, Seq::new(seq)).encode(),
            bytes,
        )
    }

    /// The first message is refused for this reason, and the node goes on waiting for a peer.
    fn is_not_met(error: impl Into<PathError>, immediate: u32, first: &[u8]) -> Outcome {
        let error = error.into();
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let node = Node::start(&rig.services, NEAR, FAR)?;
            let peer = Rig::answer(&listener)?;
            send(&peer, immediate, first)?;
            eventually!(node.has_met(error));
            check!(node.path.counters.connects.get() == 0 && !node.session.is_over());
            failure(&peer).map(drop)
        })
    }

    fn is_cut_off(
        error: impl Into<PathError>,
        misbehave: impl FnOnce(&Connection) -> Outcome,
    ) -> Outcome {
        let error = error.into();
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let node = Node::start(&rig.services, NEAR, FAR)?;
            let peer = Rig::answer(&listener)?;
            node.meet(&peer)?;
            misbehave(&peer)?;
            eventually!(node.session.is_over() && node.has_met(error));
            failure(&peer).map(drop)
        })
    }

    #[test]
    fn stream_id_3() -> Outcome {
        is_cut_off(Violation::Stream, |peer| Ok(send(peer, 3 << 30, b"x")?))
    }

    #[test]
    fn a_short_credit_message() -> Outcome {
        is_cut_off(Violation::Grant, |peer| {
            Ok(send(peer, GRANT, grant(1).split_at(12).0)?)
        })
    }

    #[test]
    fn a_credit_message_with_a_wrong_magic() -> Outcome {
        is_cut_off(Violation::Grant, |peer| Ok(send(peer, GRANT, &[1; 16])?))
    }

    #[test]
    fn the_first_message_of_rdma2() -> Outcome {
        let first = b"RWIN\0\0\0\x81\0\0\0\x03\0\0\0\x01\0\0\0\0";
        is_not_met(Violation::Rdma2, GRANT, first)
    }

    #[test]
    fn the_first_message_of_another_program() -> Outcome {
        is_not_met(PathError::NotDrbd, 3 << 30, b"hello")
    }

    const PAGES_OF_64_KIB: Grant = Grant {
        credits: PerStream::new(144, 63),
        payer: Stream::Control,
    };

    #[test]
    fn the_first_grant_of_a_c_node_with_larger_pages() -> Outcome {
        let error = PathError::LargerPages(64 << 10);
        is_not_met(error, GRANT, &PAGES_OF_64_KIB.encode())
    }

    #[test]
    fn that_grant_is_taken_if_the_check_is_off() -> Outcome {
        Rig::run(|rig| {
            rig.services.parameters.check_page_size = false;
            let listener = rig.listen(FAR)?;
            let node = Node::start(&rig.services, NEAR, FAR)?;
            let peer = Rig::answer(&listener)?;
            send(&peer, GRANT, &PAGES_OF_64_KIB.encode())?;
            eventually!(node.path.is_up(thread()));
            Ok(())
        })
    }

    #[test]
    fn unread_buffers_of_a_lost_lane_count_until_they_are_read() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let node = Node::start(&rig.services, NEAR, FAR)?;
            let peer = Rig::answer(&listener)?;
            node.meet(&peer)?;
            (1..=3).try_for_each(|seq| data(&peer, seq, b"x"))?;
            eventually!(node.session.stats().unread == 3);
            drop(peer);
            eventually!(node.session.with(|session| session.outcome().is_some()));
            for _ in 0..3 {
                let before = budget::used();
                drop(node.session.with(|session| session.take(Stream::Data)));
                check!(before - budget::used() == PAGE_SIZE);
            }
            Ok(())
        })
    }

    #[test]
    fn credit_overflow() -> Outcome {
        is_cut_off(Violation::CreditOverflow, |peer| {
            Ok(send(peer, GRANT, &grant(u32::MAX))?)
        })
    }

    #[test]
    fn an_empty_message() -> Outcome {
        is_cut_off(Violation::Frame, |peer| Ok(data(peer, 1, &[])?))
    }

    #[test]
    fn a_sequence_number_far_ahead() -> Outcome {
        is_cut_off(Violation::TooFarAhead, |peer| {
            Ok(data(peer, 1 << 20, b"x")?)
        })
    }

    #[test]
    fn a_sequence_gap() -> Outcome {
        is_cut_off(PathError::Gap, |peer| Ok(data(peer, 2, b"x")?))
    }

    #[test]
    fn a_flood_beyond_the_credits() -> Outcome {
        is_cut_off(Violation::NoCredit, |peer| {
            for seq in 1..=9 {
                data(peer, seq, b"x")?;
                eventually!(peer.poll(&mut Default::default()).sent > 0 || peer.status().is_err());
            }
            Ok(())
        })
    }

    #[test]
    fn malformed_private_data() -> Outcome {
        Rig::run(|rig| {
            let node = Node::start(&rig.services, FAR, NEAR)?;
            eventually!(node.has_met(PathError::NoListener));
            // The node's own attempts keep failing too, and the later error hides the earlier.
            eventually!({
                check!(
                    failure(&rig.call(FAR, b"nonsense")?)? == Failure::Rejected(Rejection::Refused)
                );
                node.has_met(Violation::Greeting.into())
            });
            check!(!node.path.is_up(thread()));
            Ok(())
        })
    }

    #[test]
    fn a_burst_of_requests_from_a_stranger() -> Outcome {
        Rig::run(|rig| {
            let node = Node::start(&rig.services, FAR, NOBODY)?;
            eventually!(node.attempts() > 1);
            let mut ready = KVec::new();
            for _ in 0..100 {
                ready
                    .push(
                        rig.route(FAR)?.create_qp(thread(), CAPACITY, 0)?,
                        GFP_KERNEL,
                    )
                    .map_err(Error::from)?;
            }
            let mut calls = KVec::new();
            for id in ready {
                calls
                    .push(id.connect(thread(), saying(&[]))?, GFP_KERNEL)
                    .map_err(Error::from)?;
            }
            for call in &calls {
                check!(failure(call)? == Failure::Rejected(Rejection::Refused));
            }
            eventually!(LiveCounts::take().ids <= 2);
            Ok(())
        })
    }
}
