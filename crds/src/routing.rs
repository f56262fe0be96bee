//! `spec.routing`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sheaf_balance::live;

pub(crate) const MAX_HEDGE_PERCENT: u32 = 100;

/// How queries are spread over replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Routing {
    /// Which ring gets a batch of queries. Soonest: the one whose slowest worker would finish first.
    /// RoundRobin: each in turn. Local: that of the pod which took them.
    #[serde(default)]
    pub policy: RoutingPolicy,
    /// The most batches in a hundred that go to a second ring too, since the first is late.
    #[serde(default = "default_hedge_percent")]
    #[schemars(range(min = 0, max = MAX_HEDGE_PERCENT))]
    pub hedge_percent: u32,
}

/// Which ring gets a batch of queries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RoutingPolicy {
    /// The one whose slowest worker would finish first.
    #[default]
    Soonest,
    /// Each in turn.
    RoundRobin,
    /// That of the pod which took them.
    Local,
}

impl From<Routing> for live::Routing {
    fn from(routing: Routing) -> Self {
        Self {
            rule: match routing.policy {
                RoutingPolicy::Soonest => live::Rule::Soonest,
                RoutingPolicy::RoundRobin => live::Rule::RoundRobin,
                RoutingPolicy::Local => live::Rule::Local,
            },
            hedge_percent: routing.hedge_percent.min(MAX_HEDGE_PERCENT) as u8,
        }
    }
}

impl Routing {
    /// The flags that give it to a worker. Defaults have none, so spelling them out replaces no pod.
    pub fn worker_flags(self) -> Vec<String> {
        let (own, default) = (live::Routing::from(self), live::Routing::default());
        let rule = (own.rule != default.rule).then(|| format!("--routing={}", own.rule));
        let hedges = (own.hedge_percent != default.hedge_percent)
            .then(|| format!("--hedge-percent={}", own.hedge_percent));
        rule.into_iter().chain(hedges).collect()
    }
}

fn default_hedge_percent() -> u32 {
    live::Routing::default().hedge_percent.into()
}
