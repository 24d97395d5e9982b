// SPDX-License-Identifier: GPL-2.0-only

//! The ways in which a peer can break the protocol.

use core::fmt;

/// Something that no correct peer sends, except for a rare [`Violation::TooFarAhead`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Violation {
    /// Private data that is neither empty nor a valid greeting.
    Greeting,
    /// A message without immediate data, or for stream 3.
    Stream,
    /// A credit message that is short, or has a wrong magic or payer.
    Grant,
    /// More credits than any receive queue could back.
    CreditOverflow,
    /// A message for which no credit was granted.
    NoCredit,
    /// A sequence number further ahead than the credits allow.
    TooFarAhead,
    /// A message that is empty or too long, or whose records do not add up.
    Frame,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Greeting => "malformed private data",
            Self::Stream => "a message for no known stream",
            Self::Grant => "a malformed credit message",
            Self::CreditOverflow => "an impossible number of credits",
            Self::NoCredit => "a message without a credit",
            Self::TooFarAhead => "a sequence number far ahead",
            Self::Frame => "a malformed message",
        })
    }
}
