//! The operations. Each module has those of one pattern of traffic.

mod allreduce;
mod direct;
mod halving;
mod ring;
mod rooted;
mod tagged;

use std::{ops::Range, time::Duration};

pub use self::allreduce::Algorithm;
use crate::{
    Buffer, Element, Group,
    buffer::{into_bytes, segments},
    error::Result,
    limits::{DEFAULT_TIMEOUT, LEAD, MAX_TIMEOUT},
    session::Session,
};

/// One rank's part in one operation, from [`Group::operation`].
///
/// Every rank calls the same method, with the same lengths, types, reduction and root. Dropping the
/// future cancels the operation on all of them. Dropping this before it has begun only frees what
/// others have sent for it.
#[must_use]
pub struct Operation {
    group: Group,
    id: u64,
    timeout: Duration,
    has_begun: bool,
}

impl Operation {
    pub(crate) fn new(group: Group, id: u64) -> Self {
        Self {
            group,
            id,
            timeout: DEFAULT_TIMEOUT,
            has_begun: false,
        }
    }

    /// How long this rank gives it, up to [`MAX_TIMEOUT`]. The default is [`DEFAULT_TIMEOUT`].
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(MAX_TIMEOUT);
        self
    }

    /// For one that this rank begins only after long work. What others send meanwhile, a window
    /// each at most, then takes none of the [`EARLY_BYTES`](crate::limits::EARLY_BYTES) that all
    /// operations share. The caller bounds how many it announces.
    pub fn announced(self) -> Self {
        let mailboxes = &self.group.communicator().0.mailboxes;
        mailboxes.announce(self.group.key(self.id));
        self
    }

    fn begin(mut self, name: &'static str, details: &str) -> Result<Session> {
        self.has_begun = true;
        Session::begin(self.group.clone(), self.id, self.timeout, name, details)
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if !self.has_begun {
            let mailboxes = &self.group.communicator().0.mailboxes;
            mailboxes.forgo(self.group.key(self.id));
        }
    }
}

/// A buffer's length and type, for a signature.
fn shape<B: Buffer + ?Sized>(buffer: &B) -> String {
    format!("{} x {}", buffer.length(), B::Element::NAME)
}

fn size_bytes<B: Buffer + ?Sized>(buffer: &B) -> usize {
    buffer.length().saturating_mul(size_of::<B::Element>())
}

fn check_length(session: &Session, what: &str, length: usize, wanted: usize) -> Result<()> {
    if length != wanted {
        return Err(session.own_fault(format!("has {length} elements of {what}, not {wanted}")));
    }
    Ok(())
}

/// One move of an exchange.
enum Step {
    Give(Range<usize>),
    Take(Range<usize>),
}

/// The segments of both ranges, in an order that keeps the link busy and that no window can block.
/// Each is given before the one at the same place is taken.
fn exchange<T>(give: Option<Range<usize>>, take: Option<Range<usize>>) -> Vec<Step> {
    let all = |range: Option<_>| range.into_iter().flat_map(segments::<T>);
    let mut gives = all(give).map(Step::Give);
    let mut steps: Vec<Step> = gives.by_ref().take(LEAD).collect();
    for segment in all(take) {
        steps.push(Step::Take(segment));
        steps.extend(gives.next());
    }
    steps.extend(gives);
    steps
}

/// Copies `range` of one buffer into another, from `start`.
async fn copy<B: Buffer + ?Sized>(
    session: &Session,
    (from, range): (&B, Range<usize>),
    (to, start): (&mut B, usize),
) -> Result<()> {
    for (at, segment) in segments::<B::Element>(range.clone())
        .into_iter()
        .enumerate()
    {
        if at > 0 {
            // Nothing else here waits, and other operations share the thread.
            tokio::task::yield_now().await;
        }
        let start = start + segment.start - range.start;
        let bytes = into_bytes(session.read(from, segment).await?);
        session.write(to, start, bytes).await?;
    }
    Ok(())
}
