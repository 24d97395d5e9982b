// SPDX-License-Identifier: GPL-2.0-only

//! A stand-in for drbd.ko, so that a machine without DRBD 9 can still exercise the transport.
//!
//! It is not DRBD and stores nothing. It plays the core's part of the transport interface for one
//! connection, drives checksummed traffic through it, and logs `ASSERTION` for each breach of the
//! contract. Reading `/sys/kernel/debug/drbd_standin/connection` shows its state, and these
//! commands can be written there:
//!
//! ```text
//! new SLOWNESS          connect       add-path LOCAL:PORT PEER:PORT
//! write COUNT           disconnect    del-path LOCAL:PORT PEER:PORT
//! down                  split-acks
//! ```

#[path = "drbd_bindings.rs"]
mod c;
mod connection;
mod exports;
mod packet;
#[path = "../../rust/support/spinlock.rs"]
#[allow(unreachable_pub, reason = "it is shared with a crate that exports it")]
mod spinlock;
mod sys;
mod transport;

use connection::Connection;
use core::{
    fmt,
    str::FromStr, //
};
use kernel::{
    debugfs,
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
    uaccess::UserSliceReader, //
};

module! {
    type: Module,
    name: "drbd_standin",
    description: "Test host for drbd_transport_rdma; not DRBD",
    license: "GPL",
}

/// Reports that the transport has broken the contract.
fn breach(what: &str) {
    pr_err!("ASSERTION: {what}\n");
}

struct Host(Option<Arc<Connection>>);

impl Drop for Host {
    fn drop(&mut self) {
        self.0.take().inspect(|connection| connection.destroy());
    }
}

fn argument<'a, T: FromStr>(words: &mut impl Iterator<Item = &'a str>) -> Result<T> {
    words
        .next()
        .and_then(|word| word.parse().ok())
        .ok_or(EINVAL)
}

fn command(host: &Mutex<Host>, reader: &mut UserSliceReader) -> Result {
    let mut line = [0; 128];
    let line = line.get_mut(..reader.len()).ok_or(EINVAL)?;
    reader.read_slice(line)?;
    let words = &mut core::str::from_utf8(line)?.split_ascii_whitespace();
    let mut host = host.lock();
    match (words.next(), &host.0) {
        (Some("new"), None) => host.0 = Some(Connection::new(argument::<u8>(words)?.into())?),
        (Some("down"), _) => *host = Host(None),
        (Some("add-path"), Some(connection)) => {
            connection.add_path(argument(words)?, argument(words)?)?
        }
        (Some("del-path"), Some(connection)) => {
            connection.remove_path(argument(words)?, argument(words)?)?
        }
        (Some("connect"), Some(connection)) => connection.set_wanted(true),
        (Some("disconnect"), Some(connection)) => connection.set_wanted(false),
        (Some("split-acks"), Some(connection)) => connection.split_acknowledgements(),
        (Some("write"), Some(connection)) => connection.write(argument(words)?),
        _ => return Err(EINVAL),
    }
    Ok(())
}

fn show(host: &Mutex<Host>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    host.lock()
        .0
        .as_ref()
        .map_or(Ok(()), |connection| connection.show(f))
}

struct Module {
    _file: Pin<KBox<debugfs::File<Mutex<Host>>>>,
}

impl kernel::Module for Module {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let directory = debugfs::Dir::new(c"drbd_standin");
        let file = directory.read_write_callback_file(
            c"connection",
            new_mutex!(Host(None)),
            &show,
            &command,
        );
        Ok(Self {
            _file: KBox::pin_init(file, GFP_KERNEL)?,
        })
    }
}
