// SPDX-License-Identifier: GPL-2.0-only

//! Counts the runs of a job, so that one which spins can be told from one which waits.

use crate::time;
use kernel::sync::atomic::{
    Atomic,
    Relaxed, //
};

/// How often the jobs of an [`Executor`](crate::executor::Executor) have run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Runs {
    /// The runs of all jobs together.
    pub total: u64,
    /// The most runs of one job within one second. Atomic executors do not measure this, because
    /// their jobs are on the data path.
    pub peak: u64,
}

impl Runs {
    pub(crate) fn with(self, other: Self) -> Self {
        Self {
            total: self.total + other.total,
            peak: self.peak.max(other.peak),
        }
    }
}

/// The counts of one job. Only that job's runs write to it, so CPUs never compete for it.
pub(crate) struct Meter {
    total: Atomic<u64>,
    peak: Atomic<u64>,
    /// The second of the latest run, and the total before that second.
    second: Atomic<u64>,
    total_before: Atomic<u64>,
}

impl Meter {
    pub(crate) fn new() -> Self {
        Self {
            total: Atomic::new(0),
            peak: Atomic::new(0),
            second: Atomic::new(0),
            total_before: Atomic::new(0),
        }
    }

    pub(crate) fn count_run(&self, measure_peak: bool) {
        let before = self.total.load(Relaxed);
        self.total.store(before + 1, Relaxed);
        if measure_peak {
            let second = time::now().as_secs();
            if self.second.xchg(second, Relaxed) != second {
                self.total_before.store(before, Relaxed);
            }
            let runs = before + 1 - self.total_before.load(Relaxed);
            self.peak.store(runs.max(self.peak.load(Relaxed)), Relaxed);
        }
    }

    pub(crate) fn read(&self) -> Runs {
        Runs {
            total: self.total.load(Relaxed),
            peak: self.peak.load(Relaxed),
        }
    }
}
