// SPDX-License-Identifier: GPL-2.0-only

//! The transport's own path code tries again after every kind of failure, and leaks nothing by it.

use kernel::prelude::*;

#[kunit_tests(retries)]
mod tests {
    use super::*;
    use crate::{
        diagnostics::log::LoggedErrors,
        error::to_proto,
        testing::rig::*, //
    };
    use core::{
        net::SocketAddr,
        time::Duration, //
    };
    use proto::{
        PathError,
        Refusal, //
    };
    use rdma::LiveCounts;
    use support::fault::{
        self,
        Site, //
    };

    /// Sees `count` attempts fail with `error`. The listener and the attempt in progress have an
    /// id each, and a few more may be waiting for their reapers.
    fn keeps_failing(node: &Node, error: PathError, count: u64) -> Outcome {
        for attempt in 1..=count {
            eventually!(node.attempts() > attempt);
            check!(node.has_met(error) && !node.path.is_up(thread()));
            check!(LiveCounts::take().ids < 10);
        }
        Ok(())
    }

    /// The peer only listens, so it must be the node's own retry that connects.
    fn connects(rig: &Rig, node: &Node, peer: SocketAddr) -> Outcome {
        let listener = rig.listen(peer)?;
        node.meet(&Rig::answer(&listener)?)
    }

    #[test]
    fn one_refusal_does_not_keep_another_out_of_the_log() -> Outcome {
        let mut logged = LoggedErrors::default();
        logged.insert(Refusal::Stale.into());
        logged.insert(PathError::NoRoute(to_proto(EIO)));
        check!(logged.contains(Refusal::Stale.into()));
        check!(!logged.contains(Refusal::UnknownAddress.into()));
        check!(logged.contains(PathError::NoRoute(to_proto(ENODEV))));
        Ok(())
    }

    #[test]
    fn connects_after_rejected() -> Outcome {
        Rig::run(|rig| {
            let node = Node::start(&rig.services, NEAR, FAR)?;
            keeps_failing(&node, PathError::NoListener, 3)?;
            connects(rig, &node, FAR)
        })
    }

    #[test]
    fn connects_after_addr_error() -> Outcome {
        Rig::run(|rig| {
            let node = Node::start(&rig.services, NEAR, NOBODY)?;
            keeps_failing(&node, PathError::NoAnswer, 2)?;
            Rig::add_somebody()?;
            // The device learns of the address a moment later.
            eventually!(node.has_met(PathError::NoListener));
            connects(rig, &node, NOBODY)
        })
    }

    #[test]
    fn connects_after_a_real_route_error() -> Outcome {
        Rig::run(|rig| {
            sh("ip link set near mtu 300")?;
            let node = Node::start(&rig.services, NEAR, FAR)?;
            keeps_failing(&node, PathError::RouteFailed(to_proto(EINVAL)), 3)?;
            sh("ip link set near mtu 1500")?;
            connects(rig, &node, FAR)
        })
    }

    #[test]
    fn connects_after_an_injected_route_error() -> Outcome {
        Rig::run(|rig| {
            let listener = rig.listen(FAR)?;
            fault::arm(Site::RouteEvent, 1);
            let node = Node::start(&rig.services, NEAR, FAR)?;
            let peer = Rig::answer(&listener)?;
            node.meet(&peer)?;
            check!(
                node.has_met(PathError::RouteFailed(to_proto(ETIMEDOUT))) && node.attempts() == 2
            );
            Ok(())
        })
    }

    #[test]
    fn connects_after_the_device_has_come_back() -> Outcome {
        Rig::run(|rig| {
            let node = Node::with_pause(&rig.services, NEAR, NOBODY, Duration::from_millis(250))?;
            eventually!(node.attempts() > 0);
            sh(Rig::DELETE_DEVICES)?;
            Rig::wait_until_devices_are_gone()?;
            eventually!(node.has_met(PathError::NoDevice));
            Rig::add_somebody()?;
            sh(Rig::ADD_DEVICES)?;
            eventually!(node.has_met(PathError::NoListener));
            connects(rig, &node, NOBODY)
        })
    }

    #[test]
    fn a_thousand_rejected_retries_leak_nothing() -> Outcome {
        Rig::run(|rig| {
            keeps_failing(
                &Node::start(&rig.services, NEAR, FAR)?,
                PathError::NoListener,
                1000,
            )
        })
    }

    #[test]
    fn a_thousand_failures_on_the_address_leak_nothing() -> Outcome {
        Rig::run(|rig| {
            keeps_failing(
                &Node::start(&rig.services, ANY, NO_RDMA)?,
                PathError::NoRoute(to_proto(ENODEV)),
                1000,
            )
        })
    }

    #[test]
    fn two_nodes_that_dial_at_once_agree() -> Outcome {
        Rig::run(|rig| {
            for _ in 0..20 {
                let nodes = [
                    Node::start(&rig.services, NEAR, FAR)?,
                    Node::start(&rig.services, FAR, NEAR)?,
                ];
                eventually!(nodes.iter().all(|node| node.path.is_up(thread())));
                eventually!(LiveCounts::take().queue_pairs == 2);
                let resolves =
                    |node: &&Node| node.session.terms().is_some_and(|terms| terms.resolver);
                check!(nodes.iter().filter(resolves).count() == 1);
            }
            Ok(())
        })
    }
}
