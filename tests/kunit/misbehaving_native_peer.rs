// SPDX-License-Identifier: GPL-2.0-only

//! A peer that breaks the native protocol is disconnected, with the right reason.

use kernel::prelude::*;

#[kunit_tests(misbehaving_native_peer)]
mod tests {
    use crate::testing::rig::*;
    use proto::{
        BufferSet,
        Counts,
        Greeting,
        Identity,
        PathError,
        PerStream,
        Stream,
        Trailer,
        Violation,
        BLOCK, //
    };
    use rdma::{
        state::{
            Connecting,
            Listening, //
        },
        Connection,
        Id,
        SendWr, //
    };

    /// Accepts the node's request with a greeting of this wire version.
    fn accept(listener: &Id<Listening>, version: u8) -> Outcome<Id<Connecting>> {
        let greeting = Greeting {
            version,
            ..Identity::new(9).greet(None)
        };
        Ok(Rig::equip(Rig::request(listener)?)?.accept(thread(), saying(&greeting.encode()))?)
    }

    fn send_message(peer: &Connection, body: &[u8], trailer: &[u8]) -> Outcome {
        let message = SendWr {
            bytes: &[body, trailer],
            ..SendWr::default()
        };
        peer.send(message)?.into_result()?;
        Ok(peer.post(true)?)
    }

    /// A trailer that says nothing wrong.
    fn harmless() -> Trailer {
        Trailer {
            lane: 1,
            ..Trailer::default()
        }
    }

    /// After a valid first message, the peer sends one byte followed by `trailer`.
    fn is_cut_off(error: impl Into<PathError>, trailer: &[u8]) -> Outcome {
        let error = error.into();
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let node = Node::start(&rig.services, NEAR, FAR)?;
            let peer = reach(accept(&listener, 2)?)?;
            check!(receive(&peer)?.immediate.is_none());
            send_message(&peer, &[], &harmless().encode())?;
            eventually!(node.path.is_up(thread()));
            send_message(&peer, b"x", trailer)?;
            eventually!(node.session.is_over() && node.has_met(error));
            failure(&peer).map(drop)
        })
    }

    fn at(stream: Stream, offset: u64) -> [u8; Trailer::LEN] {
        let position = Some((stream, offset));
        Trailer {
            position,
            ..harmless()
        }
        .encode()
    }

    #[test]
    fn a_message_shorter_than_a_trailer() -> Outcome {
        is_cut_off(Violation::Frame, b"short")
    }

    #[test]
    fn a_lead_longer_than_the_message() -> Outcome {
        is_cut_off(
            Violation::Frame,
            &Trailer {
                lead: 2,
                ..harmless()
            }
            .encode(),
        )
    }

    #[test]
    fn an_acknowledgement_of_bytes_that_were_never_sent() -> Outcome {
        let received = PerStream::new(1, 0);
        is_cut_off(
            Violation::Acknowledgement,
            &Trailer {
                received,
                ..harmless()
            }
            .encode(),
        )
    }

    #[test]
    fn an_acknowledgement_of_messages_that_were_never_sent() -> Outcome {
        let received_on_lane = Counts {
            messages: 9,
            bytes: 0,
        };
        is_cut_off(
            Violation::Acknowledgement,
            &Trailer {
                received_on_lane,
                ..harmless()
            }
            .encode(),
        )
    }

    #[test]
    fn an_impossible_grant() -> Outcome {
        let grant = BufferSet {
            count: 1 << 15,
            size: BLOCK,
        };
        is_cut_off(
            Violation::CreditOverflow,
            &Trailer {
                grant,
                ..harmless()
            }
            .encode(),
        )
    }

    #[test]
    fn a_data_offset_far_ahead() -> Outcome {
        is_cut_off(Violation::TooFarAhead, &at(Stream::Data, u64::MAX))
    }

    #[test]
    fn a_gap_in_the_control_stream() -> Outcome {
        is_cut_off(Violation::TooFarAhead, &at(Stream::Control, 1))
    }

    #[test]
    fn a_gap_in_the_data_stream_that_never_closes() -> Outcome {
        is_cut_off(PathError::Gap, &at(Stream::Data, 1))
    }

    #[test]
    fn a_reply_of_wire_version_1() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let node = Node::with_pause(&rig.services, NEAR, FAR, LIMIT)?;
            let peer = accept(&listener, 1)?;
            eventually!(node.has_met(PathError::OldWireVersion));
            check!(node.path.counters.connects.get() == 0 && !node.session.is_over());
            failure(&peer).map(drop)
        })
    }
}
