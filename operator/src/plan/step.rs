//! The pods that one ring creates and deletes on its way to its target.

use sheaf_core::Layout;

use super::{Action, draft::Draft, member::Member, roster::Roster};
use crate::{
    Reason, Verdict,
    build::PodPlan,
    observe::{Access, PodState},
};

/// A pod that ends at once, as when the kubelet rejects it, is replaced no faster than this.
const REPLACE_AFTER_SECONDS: i64 = 10;
const STALE: &str = "it is unscheduled, and the spec or the other rings have changed";

/// One ring's part of a plan.
pub(super) struct Step<'a> {
    pub ring: u32,
    pub actions: Vec<Action>,
    /// The ring's workers afterwards.
    pub members: Vec<Member<'a>>,
    /// What it is waiting for; `None` if it is as the spec wants.
    pub delay: Option<Verdict>,
}

impl<'a> Step<'a> {
    /// `hold` is why outdated pods that serve must stay; `proposal` is the next layout.
    pub fn of(draft: &Draft<'a>, hold: Option<Verdict>, proposal: Option<&Layout>) -> Self {
        let Draft { roster, target, .. } = draft;
        let replace = |m: &Member| target.obstacle.is_none() && (hold.is_none() || !m.is_ready());
        let upkeeps = (target.wanted.iter()).filter_map(|m| upkeep(roster, m, replace(m)));
        let mut actions: Vec<Action> = upkeeps.collect();

        // A worker leaves the layout, and then its shards leave it, before its pod goes.
        let mut members = target.wanted.clone();
        let mut removal = None;
        let stays = |member: &&Member| target.wanted.iter().any(|m| m.name == member.name);
        for member in roster.members.iter().filter(|member| !stays(member)) {
            let name = &member.name;
            if roster.depends_on(member) {
                actions.extend(upkeep(roster, &member.as_it_was(), false));
                members.push(member.clone());
                continue;
            }
            let Some(pod) = member.pod else { continue };
            let why = match &pod.state {
                PodState::Terminating => continue,
                _ if member.stale => STALE,
                PodState::Unschedulable(why) | PodState::Ended(why) => why,
                _ if roster.index.seen.access() == Access::OnePod => {
                    "its successor needs the claim"
                }
                _ if is_relieved(roster, member) => "it is not needed",
                _ => {
                    members.push(member.clone());
                    removal = Some(format!("{name} serves its shards until others do"));
                    continue;
                }
            };
            actions.push(Action::delete(pod, why));
            removal = Some(format!("deleting {name}"));
        }

        let loading = (target.wanted.iter()).find(|member| !roster.index.has_arrived(member));
        let delay = match (&draft.split, proposal, loading) {
            (Err(verdict), ..) if verdict.reason == Reason::StartingWorkers && hold.is_some() => {
                hold
            }
            (Err(verdict), ..) => Some(verdict.clone()),
            (_, Some(Layout { epoch, .. }), _) => {
                Some(Reason::CommittingLayout.because(format_args!("layout {epoch} is proposed")))
            }
            (.., Some(member)) => Some(Reason::LoadingShards.because(member.delay())),
            _ => removal.map(|message| Reason::RemovingWorkers.because(message)),
        };
        Self {
            ring: roster.ring,
            actions,
            members,
            delay,
        }
    }
}

/// Whether `member` is out of the layout, and no query can need it.
fn is_relieved(roster: &Roster, member: &Member) -> bool {
    let index = roster.index;
    let done = match member.report() {
        Some(report) => report.leaving_shards == 0 && member.served_shards() == 0,
        // It may answer its peers though it did not answer the operator.
        None if member.pod.is_some_and(|pod| pod.ip().is_some()) => {
            (index.members.iter()).any(|other| index.is_settled(other.ring))
        }
        None => true,
    };
    // The kubelet sees only a moment later that its successor is ready.
    let last_endpoint = member.is_ready() && !index.members.iter().any(|m| index.serves(m));
    index.log_is_read && !index.holds(member) && done && !last_endpoint
}

/// What a kept worker's pod needs. One that is deleted here is created again once it is gone.
fn upkeep(roster: &Roster, member: &Member, replace_outdated: bool) -> Option<Action> {
    let Some(pod) = member.pod else {
        return Some(Action::CreatePod(PodPlan {
            name: member.name.clone(),
            ring: member.ring,
            template: member.template,
            node: member.pin(),
            kept_off: roster.taken_nodes.clone(),
            on_one_node: roster.index.seen.access() == Access::OneNode,
            shards: member.likely_shards,
        }));
    };
    let why = match &pod.state {
        PodState::Terminating => return None,
        PodState::Ended(why) if pod.age_seconds >= REPLACE_AFTER_SECONDS => why,
        _ if member.stale => STALE,
        _ => member.outdated.filter(|_| replace_outdated)?,
    };
    Some(Action::delete(pod, why))
}
