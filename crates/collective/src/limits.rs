//! The bound on every buffer and wait.

use std::time::Duration;

/// An operation's deadline, unless its caller sets one.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// The longest that a caller can set.
pub const MAX_TIMEOUT: Duration = Duration::from_secs(86_400);

/// The most data in one frame. It stays in a core's cache from the socket to the sum.
pub const SEGMENT_BYTES: usize = 256 << 10;
/// The largest value or tagged message. A [`Buffer`](crate::Buffer) may have any size.
pub const MAX_MESSAGE_BYTES: usize = 2 << 30;

/// Pieces that one rank may send another, in one operation, beyond those that it has taken.
pub const WINDOW: u64 = 8;
/// A receiver gives credit after taking so many.
pub(crate) const CREDIT_EVERY: u64 = 4;
/// Pieces that a rank sends before it takes one.
pub(crate) const LEAD: usize = 4;

// Ranks that all wait to send would have more pieces between them than their leads allow.
const _: () = assert!(LEAD as u64 + CREDIT_EVERY <= WINDOW);

/// What a process keeps for operations that it has yet to begin. Senders of more must wait.
pub const EARLY_BYTES: usize = 64 << 20;
/// What a process sends without waiting for its receipts.
pub const UNCONFIRMED_BYTES: usize = 64 << 20;
/// What a process holds as a relay.
pub const RELAYED_BYTES: usize = 64 << 20;
/// What a process spends on telling others of failures. Beyond it they wait for their deadlines.
pub const NOTICE_BYTES: usize = 32 << 20;
/// What a frame counts for, beside its data.
pub(crate) const FRAME_OVERHEAD_BYTES: usize = 2 << 10;
/// The most frames that a relay holds.
pub(crate) const MAX_RELAYED_FRAMES: usize = RELAYED_BYTES / FRAME_OVERHEAD_BYTES;

/// Ended operations that a process remembers, to drop their late frames and refuse their ids.
pub const REMEMBERED_OPERATIONS: usize = 4_096;
/// Abandoned epochs that a process remembers, to drop their late frames.
pub const REMEMBERED_EPOCHS: usize = 64;
/// Peers that get a label of their own in metrics.
pub const LABELLED_PEERS: usize = 256;
