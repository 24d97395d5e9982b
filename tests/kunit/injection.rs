// SPDX-License-Identifier: GPL-2.0-only

//! Each step of connection set-up fails in turn, by injection, on the dialling and the answering side.

use kernel::prelude::*;

#[kunit_tests(injection)]
mod tests {
    use super::*;
    use crate::testing::rig::*;
    use support::fault::{
        self,
        Site, //
    };

    /// Connects two nodes, and starts over whenever a session ends, as DRBD would.
    fn connect(rig: &Rig) -> Outcome {
        // Large messages only make the same loops longer.
        let mut services = rig.services.clone();
        services.parameters.extension = false;
        for _ in 0..3 {
            let nodes = Node::start(&services, NEAR, FAR)
                .and_then(|near| Ok([near, Node::start(&services, FAR, NEAR)?]));
            let Ok(nodes) = nodes else { continue };
            let greeted = |node: &Node| node.path.counters.received_messages.get() > 0;
            eventually!(
                nodes.iter().all(greeted) || nodes.iter().any(|node| node.session.is_over())
            );
            if nodes.iter().all(greeted) {
                return Ok(());
            }
        }
        Err(ETIMEDOUT.into())
    }

    /// There must be at least `fewest` steps, or the sweep has missed most of the set-up.
    fn sweep(site: Site, fewest: u32) -> Outcome {
        Rig::run(|rig| {
            for nth in 1.. {
                fault::arm(site, nth);
                let outcome = connect(rig);
                let beyond_the_last = fault::is_armed(site);
                fault::arm(site, 0);
                outcome.and_then(|()| rig.check_released())?;
                if beyond_the_last {
                    pr_info!("injected {} failures of kind {site:?}\n", nth - 1);
                    check!(nth > fewest);
                    break;
                }
            }
            Ok(())
        })
    }

    #[test]
    fn every_allocation() -> Outcome {
        sweep(Site::Allocation, 250)
    }

    #[test]
    fn every_cm_and_verbs_call() -> Outcome {
        sweep(Site::Setup, 22)
    }

    #[test]
    fn every_mapping() -> Outcome {
        sweep(Site::Mapping, 42)
    }

    #[test]
    fn every_post() -> Outcome {
        sweep(Site::Post, 6)
    }
}
