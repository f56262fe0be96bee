//! Which ring may replace pods that serve. One does at a time, so that the others answer.

use super::{draft::Draft, member::Member};
use crate::{Reason, Verdict};

/// For each of `drafts`, why it must leave its outdated pods serving for now.
pub(super) fn holds(drafts: &[Draft]) -> Vec<Option<Verdict>> {
    let mut turn = None;
    let hold = |draft: &Draft| {
        let (index, ring) = (draft.roster.index, draft.roster.ring);
        let due = |member: &Member| member.outdated.is_some() && member.is_ready();
        if draft.target.obstacle.is_some() || !draft.target.wanted.iter().any(due) {
            return None;
        }
        // One that has lost a worker for good is planned anew only once the rest are replaced.
        let broken = index.log_is_read && !index.is_manned(ring, |_| true);
        let mut others = drafts.iter().filter(|other| other.roster.ring != ring);
        let unready = others.find(|other| !broken && is_awaited(other));
        let Some(first) = turn.or(unready.map(|other| other.roster.ring)) else {
            turn = Some(ring);
            return None;
        };
        Some(Reason::WaitingForRing.because(format_args!(
            "the pods of ring {ring} are replaced once ring {first} serves"
        )))
    };
    drafts.iter().map(hold).collect()
}

/// Whether a ring does not serve, and should. One that never had room would be waited for in vain.
fn is_awaited(draft: &Draft) -> bool {
    let Draft { roster, split, .. } = draft;
    let roomless = split.as_ref().is_err_and(|verdict| {
        use Reason::{DoesNotFit, TooFewNodes, Unschedulable};
        matches!(verdict.reason, DoesNotFit | TooFewNodes | Unschedulable)
    });
    let never_ran = roster.index.log_is_read && roster.holders.is_empty();
    !(roster.retiring || roster.index.is_settled(roster.ring) || (roomless && never_ran))
}
