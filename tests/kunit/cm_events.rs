// SPDX-License-Identifier: GPL-2.0-only

//! Every event that the connection manager can raise on rxe.

use kernel::prelude::*;

#[kunit_tests(cm_events)]
mod tests {
    use super::*;
    use crate::testing::rig::*;
    use core::time::Duration;
    use rdma::{
        Failure,
        Rejection, //
    };
    use support::{
        compat::ENOTCONN,
        fault::{
            self,
            Site, //
        }, //
    };

    #[test]
    fn established_carries_private_data_both_ways() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let dialler = rig.call(FAR, b"request")?;
            let request = Rig::request(&listener)?;
            check!(request.private_data().starts_with(b"request\0"));
            check!(request.peer(thread())?.ip() == NEAR.ip());
            let _acceptor = reach(Rig::equip(request)?.accept(thread(), saying(b"reply"))?)?;
            check!(reach(dialler)?.private_data().starts_with(b"reply\0"));
            Ok(())
        })
    }

    #[test]
    fn rejected_for_want_of_a_listener() -> Outcome {
        Rig::run(|rig| {
            check!(failure(&rig.call(FAR, &[])?)? == Failure::Rejected(Rejection::NoListener));
            Ok(())
        })
    }

    #[test]
    fn rejected_by_the_listener_with_or_without_a_reason() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let dialler = rig.call(FAR, &[])?;
            Rig::request(&listener)?.reject(thread(), b"no");
            check!(failure(&dialler)? == Failure::Rejected(Rejection::Refused));
            check!(dialler.private_data().starts_with(b"no\0"));

            let dialler = rig.call(FAR, &[])?;
            drop(Rig::request(&listener)?);
            check!(failure(&dialler)? == Failure::Rejected(Rejection::Refused));
            Ok(())
        })
    }

    #[test]
    fn rejected_by_a_listener_for_another_address() -> Outcome {
        Rig::run(|rig| {
            Rig::add_somebody()?;
            let listener = rig.listen((FAR.ip(), NOBODY.port()).into())?;
            check!(failure(&rig.call(NOBODY, &[])?)? == Failure::Rejected(Rejection::Refused));
            check!(listener.next_request().is_none());
            Ok(())
        })
    }

    #[test]
    fn rejected_by_a_dialler_that_gives_up() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let dialler = rig.call(FAR, &[])?;
            let request = Rig::request(&listener)?;
            drop(dialler);
            check!(failure(&request)? == Failure::Rejected(Rejection::Abandoned));
            check!(Rig::equip(request).err() == Some(Failure::Rejected(Rejection::Abandoned)));
            Ok(())
        })
    }

    #[test]
    fn rejected_beyond_the_backlog_until_there_is_room() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.bind(FAR)?.listen(thread(), 1)?;
            let _first = rig.call(FAR, &[])?;
            let request = Rig::request(&listener)?;
            check!(failure(&rig.call(FAR, &[])?)? == Failure::Rejected(Rejection::Refused));
            let _accepted = Rig::equip(request)?.accept(thread(), saying(&[]))?;
            let _third = rig.call(FAR, &[])?;
            Rig::request(&listener).map(drop)
        })
    }

    /// A new device numbers its queue pairs as the old one did, whose goodbye has been lost.
    #[test]
    fn rejected_as_a_stale_connection() -> Outcome {
        const STALE_CONNECTION: i32 = 10;
        Rig::make_devices()?;
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let old = rig.call(FAR, &[])?;
            let _acceptor = Rig::answer(&listener)?;
            sh("echo 0 >/proc/sys/net/ipv4/conf/far/accept_local
                rdma link delete near
                echo 1 >/proc/sys/net/ipv4/conf/far/accept_local
                rdma link add near type rxe netdev near")?;
            check!(failure(&old)? == Failure::DeviceRemoved);
            let rejection = Rejection::Other(STALE_CONNECTION);
            check!(failure(&rig.call(FAR, &[])?)? == Failure::Rejected(rejection));
            Ok(())
        })
    }

    #[test]
    fn a_call_that_comes_too_late_is_explained_by_the_event() -> Outcome {
        Rig::run(|rig| {
            let (dialler, acceptor) = rig.pair()?;
            drop(dialler);
            failure(&acceptor)?;
            check!(acceptor.device(thread()).err() == Some(ENOTCONN));
            check!(
                acceptor.explain(acceptor.device(thread())).err() == Some(Failure::Disconnected)
            );
            Ok(())
        })
    }

    #[test]
    fn addr_error_when_nobody_answers() -> Outcome {
        Rig::run(|rig| {
            let id = rig.resolve(NEAR, NOBODY, Duration::from_millis(200))?;
            check!(failure(&id)? == Failure::Address(ETIMEDOUT));
            Ok(())
        })
    }

    #[test]
    fn addr_error_when_the_route_has_no_rdma_device() -> Outcome {
        Rig::run(|rig| {
            check!(failure(&rig.resolve(ANY, NO_RDMA, LIMIT)?)? == Failure::Address(ENODEV));
            Ok(())
        })
    }

    #[test]
    fn route_error_as_the_result_of_the_call() -> Outcome {
        Rig::run(|rig| {
            sh("ip link set near mtu 300")?;
            check!(rig.route(FAR).err() == Some(Failure::Route(EINVAL)));
            Ok(())
        })
    }

    #[test]
    fn route_error_as_an_injected_event() -> Outcome {
        Rig::run(|rig| {
            fault::arm(Site::RouteEvent, 1);
            check!(rig.route(FAR).err() == Some(Failure::Route(ETIMEDOUT)));
            Ok(())
        })
    }

    #[test]
    fn unreachable_when_the_neighbour_changes() -> Outcome {
        Rig::run(|rig| {
            sh("ip neighbour add 203.0.113.3 lladdr 02:00:00:00:00:03 dev near")?;
            let dialler = rig.call(NOBODY, &[])?;
            sh("ip neighbour replace 203.0.113.3 lladdr 02:00:00:00:00:04 dev near")?;
            check!(failure(&dialler)? == Failure::Unreachable);
            Ok(())
        })
    }

    #[test]
    fn connect_error_when_the_queue_pair_has_failed() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let dialler = rig.call(FAR, &[])?;
            let request = Rig::equip(Rig::request(&listener)?)?;
            dialler.break_queue_pair(thread())?;
            let acceptor = request.accept(thread(), saying(&[]))?;
            check!(matches!(failure(&dialler)?, Failure::Connect(_)));
            check!(matches!(failure(&acceptor)?, Failure::Rejected(_)));
            Ok(())
        })
    }

    #[test]
    fn disconnected_by_either_side() -> Outcome {
        Rig::run(|rig| {
            for dialler_closes in [true, false] {
                let (dialler, acceptor) = rig.pair()?;
                let (closer, other) = if dialler_closes {
                    (dialler, acceptor)
                } else {
                    (acceptor, dialler)
                };
                drop(closer);
                check!(failure(&other)? == Failure::Disconnected);
                rig.check_released()?;
            }
            Ok(())
        })
    }

    #[test]
    fn device_removal_in_every_state() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            let (bound, routed) = (rig.bind(NEAR)?, rig.route(FAR)?);
            let resolved = reach(rig.resolve(NEAR, FAR, LIMIT)?)?;
            let dialler = rig.call(FAR, &[])?;
            let connected = (Rig::answer(&listener)?, reach(dialler)?);
            let calling = rig.call(FAR, &[])?;
            let request = Rig::request(&listener)?;
            let unanswered = rig.call(FAR, &[])?;
            let ready_to_accept = Rig::equip(Rig::request(&listener)?)?;
            let ready_to_connect = Rig::equip(rig.route(FAR)?)?;
            let routing = reach(rig.resolve(NEAR, FAR, LIMIT)?)?.resolve_route(thread(), LIMIT)?;
            let resolving = rig.resolve(NEAR, NOBODY, 4 * LIMIT)?;

            sh(Rig::DELETE_DEVICES)?;
            Rig::wait_until_devices_are_gone()?;
            let alone = [
                failure(&listener)?,
                failure(&bound)?,
                failure(&routed)?,
                failure(&resolving)?,
                failure(&resolved)?,
                failure(&routing)?,
                failure(&ready_to_connect)?,
            ];
            check!(alone == [Failure::DeviceRemoved; 7]);
            // Of two ends, the one that hears of the removal first may still get to tell the other.
            check!(
                [failure(&connected.0)?, failure(&connected.1)?].contains(&Failure::DeviceRemoved)
            );
            check!([failure(&calling)?, failure(&request)?].contains(&Failure::DeviceRemoved));
            let ends = [failure(&unanswered)?, failure(&ready_to_accept)?];
            check!(ends.contains(&Failure::DeviceRemoved));
            check!(Rig::equip(routed).err() == Some(Failure::DeviceRemoved));
            rig.check_released()
        })
    }

    #[test]
    fn addr_change_when_a_bond_fails_over() -> Outcome {
        Rig::run(|rig| {
            sh("modprobe bonding max_bonds=0
                echo 'link add kunit2 type bond mode active-backup fail_over_mac active
                link add kunit3 master kunit2 type veth peer name kunit4
                link add kunit5 master kunit2 type veth peer name kunit6
                address add 198.18.0.1/24 dev kunit2
                link set kunit4 up
                link set kunit6 up
                link set kunit2 up' | ip -batch -
                rdma link add kunit_bond type rxe netdev kunit2")?;
            let listener = rig.listen(([198, 18, 0, 1], 7789).into());
            let failed = sh("ip link set kunit2 type bond active_slave kunit5")
                .and_then(|()| failure(&listener?));
            sh("rdma link delete kunit_bond; for n in 2 3 5; do ip link delete kunit$n; done")?;
            check!(failed? == Failure::AddressChanged);
            Ok(())
        })
    }
}
