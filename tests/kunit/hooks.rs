// SPDX-License-Identifier: GPL-2.0-only

//! The test build's debugfs file, `inject`, through which system tests stage faults.
//!
//! `allocation N`, `setup N`, `mapping N` and `post N` fail the Nth such step from now.
//! `sequence N` makes new sessions number their messages from N.
//! `leak N` loses N objects of 256 bytes, for the leak check to find.
//! `limits N` makes every device seem to take no more than N requests in a queue.

use kernel::{
    debugfs,
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
    uaccess::UserSliceReader, //
};
use proto::{
    DeviceLimits,
    Seq, //
};
use support::fault::{
    self,
    Site, //
};

static FIRST: Atomic<u32> = Atomic::new(0);
static REQUESTS: Atomic<u32> = Atomic::new(0);

const SITES: [(&str, Site); 4] = [
    ("allocation", Site::Allocation),
    ("setup", Site::Setup),
    ("mapping", Site::Mapping),
    ("post", Site::Post),
];

pub(crate) fn first_sequence_number(real: Seq) -> Seq {
    match FIRST.load(Relaxed) {
        0 => real,
        first => Seq::new(first),
    }
}

pub(crate) fn device_limits(real: DeviceLimits) -> DeviceLimits {
    match REQUESTS.load(Relaxed) as usize {
        0 => real,
        requests => DeviceLimits { requests, ..real },
    }
}

fn inject((): &(), reader: &mut UserSliceReader) -> Result {
    let mut line = [0; 32];
    let line = line.get_mut(..reader.len()).ok_or(EINVAL)?;
    reader.read_slice(line)?;
    let (name, number) = core::str::from_utf8(line)?
        .trim()
        .split_once(' ')
        .ok_or(EINVAL)?;
    let number = number.parse().map_err(|_| EINVAL)?;
    match SITES.iter().find(|(known, _)| *known == name) {
        Some(&(_, site)) => fault::arm(site, number),
        None if name == "sequence" => FIRST.store(number, Relaxed),
        None if name == "limits" => REQUESTS.store(number, Relaxed),
        None if name == "leak" => {
            for _ in 0..number {
                core::mem::forget(KBox::new([0_u8; 256], GFP_KERNEL)?);
            }
        }
        None => return Err(EINVAL),
    }
    Ok(())
}

/// Lists the failures that are still to come.
fn pending((): &(), f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
    let mut armed = SITES.iter().filter(|(_, site)| fault::is_armed(*site));
    armed.try_for_each(|(name, _)| writeln!(f, "{name}"))
}

pub(crate) struct Hooks {
    _file: Pin<KBox<debugfs::File<()>>>,
}

impl Hooks {
    pub(crate) fn new(directory: &debugfs::Dir) -> Result<Self> {
        let file = directory.read_write_callback_file(c"inject", (), &pending, &inject);
        Ok(Self {
            _file: KBox::pin_init(file, GFP_KERNEL)?,
        })
    }
}
