// SPDX-License-Identifier: GPL-2.0-only

//! A peer that breaks the protocol is named for what it did, and cut off.

use kernel::prelude::*;

#[kunit_tests(misbehaving_peer)]
mod tests {
    use super::*;
    use crate::{
        diagnostics::messages::describe,
        testing::rig::*, //
    };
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

    fn is_cut_off(
        error: impl Into<PathError>,
        misbehave: impl FnOnce(&Connection) -> Outcome,
    ) -> Outcome {
        let error = error.into();
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let node = Node::start(&rig.services, NEAR, FAR)?;
            let peer = Rig::answer(&listener)?;
            receive(&peer)?;
            misbehave(&peer)?;
            eventually!(node.session.is_over() && node.has_met(error));
            failure(&peer).map(drop)
        })
    }

    #[test]
    fn each_violation_has_its_own_words() -> Outcome {
        use Violation::*;
        let texts = [
            Greeting,
            Stream,
            Grant,
            CreditOverflow,
            NoCredit,
            TooFarAhead,
            Frame,
            Acknowledgement,
            Rdma2,
        ]
        .map(describe);
        for text in texts {
            check!(texts.iter().filter(|&&other| other == text).count() == 1);
        }
        Ok(())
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
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let node = Node::start(&rig.services, NEAR, FAR)?;
            let peer = Rig::answer(&listener)?;
            send(&peer, GRANT, b"RWIN\0\0\0\x81\0\0\0\x03\0\0\0\x01\0\0\0\0")?;
            eventually!(node.session.is_over() && node.has_met(Violation::Rdma2.into()));
            // The lanes of later sessions come up and fail without another line.
            check!(node.path.suspects_peer());
            failure(&peer).map(drop)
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
            check!(!node.path.is_up());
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
                    .push(rig.route(FAR)?.create_qp(CAPACITY)?, GFP_KERNEL)
                    .map_err(Error::from)?;
            }
            let mut calls = KVec::new();
            for id in ready {
                calls
                    .push(id.connect(&[])?, GFP_KERNEL)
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
