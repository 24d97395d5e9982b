// SPDX-License-Identifier: GPL-2.0-only

//! The calls of `rust/rdma` that wait, and the policy that a caller passes in.

use kernel::prelude::*;

#[kunit_tests(blocking)]
mod tests {
    use super::*;
    use crate::testing::rig::*;
    use core::time::Duration;
    use kernel::sync::Arc;
    use rdma::{
        state::Listening,
        ConnParam,
        Connection,
        Failure,
        Id,
        Rejection,
        WcStatus, //
    };
    use support::{
        executor::Next,
        time, //
    };

    const MOMENT: Duration = Duration::from_millis(50);

    /// Runs `work` on another thread.
    fn meanwhile(rig: &Rig, mut work: impl FnMut() -> Outcome + Send + 'static) -> Outcome {
        let job = Call(move || work().map_or(Next::Done, |()| Next::Done));
        Ok(rig.services.setup.reserve(thread())?.start(thread(), job)?)
    }

    fn dial(rig: &Rig, limit: Duration) -> Result<Connection, Failure> {
        let id = rig.bind((NEAR.ip(), 0).into())?;
        let id = Rig::equip(id.resolve_and_wait(thread(), FAR, LIMIT)?)?;
        id.connect_and_wait(thread(), saying(b"request"), limit)
    }

    fn echo_once(listener: &Id<Listening>) -> Outcome {
        let id = Rig::request(listener)?.create_qp(thread(), CAPACITY, 0)?;
        id.add_buffer(thread(), 1)?;
        let mut connection = id.accept_and_wait(thread(), saying(b"reply"), LIMIT)?;
        let message = connection.receive(thread(), LIMIT)?;
        send(&connection, 2, message.bytes())?;
        while connection.poll(&mut Default::default()).sent == 0 {
            connection.status()?;
            connection.wait_for_news(thread(), LIMIT)?;
        }
        Ok(())
    }

    #[test]
    fn two_threads_connect_exchange_a_message_and_part() -> Outcome {
        Rig::run(|rig| {
            for _ in 0..20 {
                let listener = rig.listen(FAR)?;
                meanwhile(rig, move || echo_once(&listener))?;
                let mut connection = dial(rig, LIMIT)?;
                check!(connection.private_data().starts_with(b"reply\0"));
                send(&connection, 1, b"hello")?;
                check!(connection.receive(thread(), LIMIT)?.bytes() == b"hello");
                check!(connection.receive(thread(), LIMIT).err() == Some(Failure::Disconnected));
                drop(connection);
                rig.check_released()?;
            }
            Ok(())
        })
    }

    #[test]
    fn a_message_that_came_before_a_disconnect_is_received_first() -> Outcome {
        Rig::run(|rig| {
            let (near, mut far) = rig.pair()?;
            send(&near, 1, b"last words")?;
            eventually!(near.poll(&mut Default::default()).sent > 0);
            drop(near);
            failure(&far)?;
            check!(far.receive(thread(), LIMIT)?.bytes() == b"last words");
            check!(far.receive(thread(), LIMIT).err() == Some(Failure::Disconnected));
            Ok(())
        })
    }

    #[test]
    fn a_listener_and_a_connection_outlast_a_timeout() -> Outcome {
        Rig::run(|rig| {
            let (timeout, start) = (Some(Failure::Call(ETIMEDOUT)), time::now());
            let listener = rig.listen(FAR)?;
            check!(listener.wait_for_request(thread(), MOMENT).err() == timeout);
            check!(time::now() >= start + MOMENT);
            let dialler = rig.call(FAR, &[])?;
            let (mut far, near) = (Rig::answer(&listener)?, reach(dialler)?);
            check!(far.receive(thread(), MOMENT).err() == timeout);
            send(&near, 1, b"late")?;
            check!(far.receive(thread(), LIMIT)?.bytes() == b"late");
            Ok(())
        })
    }

    #[test]
    fn a_send_that_completes_during_a_receive_is_still_news() -> Outcome {
        Rig::run(|rig| {
            let (mut near, _far) = rig.pair()?;
            send(&near, 1, b"unanswered")?;
            eventually!(near.has_news());
            check!(near.receive(thread(), Duration::ZERO).is_err());
            near.wait_for_news(thread(), Duration::ZERO)?;
            check!(near.poll(&mut Default::default()).sent == 1);
            Ok(())
        })
    }

    #[test]
    fn a_connect_ends_with_its_reject_or_its_timeout() -> Outcome {
        Rig::run(|rig| {
            check!(dial(rig, LIMIT).err() == Some(Failure::Rejected(Rejection::NoListener)));
            let listener = rig.listen(FAR)?;
            let dialler = rig.call(FAR, &[])?;
            Rig::request(&listener)?.reject(thread(), b"no");
            check!(dialler.wait(thread(), LIMIT) == Err(Failure::Rejected(Rejection::Refused)));
            check!(dialler.private_data().starts_with(b"no\0"));
            check!(dial(rig, MOMENT).err() == Some(Failure::Call(ETIMEDOUT)));
            Ok(())
        })
    }

    #[test]
    fn closing_an_id_ends_another_threads_wait() -> Outcome {
        Rig::run(|rig| {
            let listener = Arc::new(rig.listen(FAR)?, GFP_KERNEL).map_err(Error::from)?;
            let (other, start) = (listener.clone(), time::now());
            meanwhile(rig, move || {
                let _ = other.wait_for_request(thread(), MOMENT);
                other.close();
                Ok(())
            })?;
            check!(listener.wait_for_request(thread(), LIMIT).err() == Some(Failure::Closed));
            check!(time::now() < start + LIMIT);
            Ok(())
        })
    }

    #[test]
    fn the_callers_retry_count_ends_a_send_that_finds_no_buffer() -> Outcome {
        const RNR_RETRY_EXC_ERR: WcStatus = WcStatus::from_raw(13);
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let dialler = rig.call(FAR, &[])?;
            let impatient = ConnParam {
                rnr_retry_count: 1,
                ..ConnParam::default()
            };
            let request = Rig::request(&listener)?.create_qp(thread(), CAPACITY, 0)?;
            let _far = request.accept_and_wait(thread(), impatient, LIMIT)?;
            let mut near = reach(dialler)?;
            send(&near, 1, b"anyone?")?;
            let failure = near.receive(thread(), LIMIT).err();
            check!(failure == Some(Failure::Completion(RNR_RETRY_EXC_ERR)));
            Ok(())
        })
    }

    #[test]
    fn a_retry_count_out_of_range_is_refused() -> Outcome {
        Rig::run(|rig| {
            let param = ConnParam {
                retry_count: 8,
                ..ConnParam::default()
            };
            let failure = Rig::equip(rig.route(FAR)?)?.connect(thread(), param).err();
            check!(failure == Some(Failure::Call(EINVAL)));
            Ok(())
        })
    }
}
