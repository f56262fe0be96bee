//! What a PersistentVolumeClaim allows, and how that is told.

use super::roster::Roster;
use crate::{
    Reason, Verdict,
    observe::{Access, ClaimState, Observation},
};

/// Why no worker can be planned on the index's claim.
pub(super) fn obstacle(seen: &Observation) -> Option<Verdict> {
    let (name, claim) = (seen.index.spec.claim_name()?, seen.claim.as_ref()?);
    let min_workers = seen.index.spec.placement.min_workers;
    Some(match claim.state {
        ClaimState::Missing => {
            Reason::WaitingForClaim.because(format_args!("claim {name} does not exist"))
        }
        ClaimState::Unusable(why) => {
            Reason::UnusableClaim.because(format_args!("claim {name} cannot be used: {why}"))
        }
        _ if claim.access == Access::OnePod && min_workers > 1 => {
            Reason::UnusableClaim.because(format_args!(
                "{}, but placement.minWorkers is {min_workers}",
                summary(seen)?
            ))
        }
        // A claim may be bound only once a pod needs it, so pods do not wait for that.
        ClaimState::Pending | ClaimState::Bound => return None,
    })
}

/// Why an index that serves has fewer rings than `replicas`.
pub(super) fn missing_rings(seen: &Observation) -> Option<Verdict> {
    let replicas = seen.index.spec.replicas;
    let summary = summary(seen).filter(|_| replicas > 1 && seen.access() != Access::ManyNodes)?;
    Some(Reason::TooFewNodes.because(format_args!(
        "{summary}; {replicas} replicas need a bucket or a ReadWriteMany claim"
    )))
}

/// Adds the claim's part to `verdict`, which is that a ring has no room.
pub(super) fn explain(roster: &Roster, verdict: Verdict) -> Verdict {
    let seen = roster.index.seen;
    let (Some(name), Some(claim)) = (seen.index.spec.claim_name(), &seen.claim) else {
        return verdict;
    };
    let Verdict { reason, message } = &verdict;
    match summary(seen) {
        _ if claim.state == ClaimState::Pending && *reason == Reason::Unschedulable => {
            Reason::WaitingForClaim.because(format_args!("claim {name} is not bound; {message}"))
        }
        Some(summary) if claim.access != Access::ManyNodes => {
            reason.because(format_args!("{summary}; {message}"))
        }
        _ => verdict,
    }
}

/// What the claim's access mode means for the index.
pub(super) fn summary(seen: &Observation) -> Option<String> {
    let (name, claim) = (seen.index.spec.claim_name()?, seen.claim.as_ref()?);
    let meaning = match claim.access {
        _ if !matches!(claim.state, ClaimState::Pending | ClaimState::Bound) => return None,
        Access::ManyNodes => "ReadWriteMany, so workers may run on any node that reaches it",
        Access::OneNode => "ReadWriteOnce, which keeps the index on one node, with one replica",
        Access::OnePod => "ReadWriteOncePod, which keeps the index in one pod, with one replica",
    };
    Some(format!("claim {name} is {meaning}"))
}
