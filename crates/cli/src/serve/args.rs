//! The flags of `sheaf serve`. Each wins over the manifest.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::{ValueEnum, value_parser};
use sheaf_core::limits::{MAX_REPLICAS, MAX_SHARDS, MAX_SNAPSHOTS, MAX_WORKERS};
use sheaf_crds::{Quantity, VectorIndexSpec};
use sheaf_service::Schedule;
use sheaf_store::{Claim, Location, TakeOver};
use sheaf_worker::{Routing, Rule, Settings, Topology};

use super::ports::PortArgs;
use crate::Output;

/// Ten years. A much longer time would overflow the clock that it is added to.
const MAX_DURATION: Duration = Duration::from_secs(3650 * 86_400);

#[derive(clap::Args)]
pub struct Args {
    /// A VectorIndex to serve. Without one, clients create the collections.
    #[arg(short = 'f', long = "file", value_name = "MANIFEST")]
    pub manifest: Option<PathBuf>,
    /// How to report the placement.
    #[arg(short, long, value_enum, default_value_t)]
    pub output: Output,

    #[command(flatten)]
    pub ports: PortArgs,

    /// The number of workers in each replica. [default: what the manifest needs, or 1]
    #[arg(long, help_heading = "Workers", value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_WORKERS as i64))]
    pub workers: Option<u32>,
    /// Copies of each shard. [default: 1]
    #[arg(long, help_heading = "Workers", value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_REPLICAS)))]
    pub replicas: Option<u32>,
    /// Acknowledges a write once every later read sees it, or once it is durable. [default: sync]
    #[arg(long, help_heading = "Workers", ignore_case = true)]
    replication: Option<Replication>,
    /// Which replica gets a batch of queries: soonest, round-robin or local. [default: soonest]
    #[arg(long, help_heading = "Workers", value_name = "POLICY")]
    routing: Option<Rule>,
    /// The most batches in a hundred that go to a second replica too, when late. [default: 5]
    #[arg(long, help_heading = "Workers", value_name = "N", value_parser = value_parser!(u8).range(0..=100))]
    hedge_percent: Option<u8>,
    /// The links to merge hits over: mesh, ring, hypercube, or one like 4-regular. [default: mesh]
    #[arg(long, help_heading = "Workers")]
    topology: Option<Topology>,
    /// The number of shards, which the first start fixes. [default: 256]
    #[arg(long, help_heading = "Workers", value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_SHARDS)))]
    pub shards: Option<u32>,
    /// Where to scan. [default: auto]
    #[arg(long, help_heading = "Workers", ignore_case = true)]
    pub device: Option<Device>,

    /// A folder, or s3://, gs:// or az://BUCKET/PREFIX. [default: storage.url, or sheaf-data]
    #[arg(long, help_heading = "Storage", value_name = "DIR|URL")]
    pub data: Option<Location>,
    /// Takes the index from its present owner, whose workers then stop serving.
    #[arg(long, help_heading = "Storage")]
    take_over: bool,
    /// How long the store keeps what checkpoints have replaced. [default: 1h]
    #[arg(long, help_heading = "Storage", value_name = "TIME", value_parser = duration)]
    retention: Option<Duration>,
    /// Log entries that bring a checkpoint. [default: 1000]
    #[arg(long, help_heading = "Storage", value_name = "N", value_parser = value_parser!(u64).range(1..=100_000))]
    checkpoint_entries: Option<u64>,
    /// How long reads go on while the store is down. [default: 0s]
    #[arg(long, help_heading = "Storage", value_name = "TIME", value_parser = duration)]
    max_stale: Option<Duration>,
    /// When to take a snapshot: a cron expression in UTC, such as "0 3 * * *" or @daily.
    #[arg(long, help_heading = "Storage", value_name = "CRON")]
    snapshot_schedule: Option<Schedule>,
    /// How many scheduled snapshots to keep. [default: 7]
    #[arg(long, help_heading = "Storage", value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_SNAPSHOTS as i64))]
    snapshot_keep: Option<u32>,
    /// Where vectors and payloads are mapped. [default: cache/ in the data folder, or TMPDIR]
    #[arg(long, help_heading = "Storage", value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,
    /// The most that all workers together put there, as in 20Gi. [default: what the disk has]
    #[arg(long, help_heading = "Storage", value_name = "SIZE")]
    cache_limit: Option<Quantity>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Device {
    Auto,
    Cpu,
    Gpu,
}

#[derive(Clone, Copy, ValueEnum)]
enum Replication {
    Sync,
    Async,
}

impl Args {
    /// The topology that is asked for.
    pub fn topology(&self, spec: Option<&VectorIndexSpec>) -> Result<Topology> {
        let declared = spec
            .map(|spec| spec.placement.parse_topology())
            .transpose()?;
        Ok(self.topology.or(declared.flatten()).unwrap_or_default())
    }

    /// What the workers of `owner` run with.
    pub fn settings(&self, spec: Option<&VectorIndexSpec>, owner: String) -> Result<Settings> {
        let storage = spec.and_then(|spec| spec.storage.as_ref());
        let snapshots = spec.and_then(|spec| spec.snapshots.as_ref());
        let take_over = match storage.and_then(|storage| storage.take_over_from.clone()) {
            _ if self.take_over => TakeOver::Anyone,
            Some(former) => TakeOver::From(former),
            None => TakeOver::No,
        };
        let replication = match (self.replication, spec.map(|spec| spec.replication)) {
            (Some(Replication::Async), _) | (None, Some(sheaf_crds::Replication::Async)) => {
                sheaf_worker::Replication::Async
            }
            _ => sheaf_worker::Replication::Sync,
        };
        let max_stale = spec.map(|spec| Duration::from_secs(spec.max_stale_seconds));
        let routing =
            (spec.and_then(|spec| spec.routing)).map_or_else(Routing::default, Routing::from);
        let mut settings = Settings {
            claim: Claim { owner, take_over },
            replication,
            routing: Routing {
                rule: self.routing.unwrap_or(routing.rule),
                hedge_percent: self.hedge_percent.unwrap_or(routing.hedge_percent),
            },
            topology: self.topology(spec)?,
            max_stale: self.max_stale.or(max_stale).unwrap_or_default(),
            cache_limit_bytes: self.cache_limit.map(|Quantity(bytes)| bytes),
            ..Settings::default()
        };

        let upkeep = &mut settings.upkeep;
        let retention = storage.map(|storage| Duration::from_secs(storage.retention_seconds));
        upkeep.retention = self.retention.or(retention).unwrap_or(upkeep.retention);
        upkeep.checkpoint_entries = self.checkpoint_entries.unwrap_or(upkeep.checkpoint_entries);
        let schedule = snapshots.map(|s| s.parse_schedule()).transpose()?;
        upkeep.schedule = self.snapshot_schedule.clone().or(schedule);
        if let Some(keep) = self.snapshot_keep.or(snapshots.map(|s| s.keep)) {
            ensure!(
                upkeep.schedule.is_some(),
                "--snapshot-keep needs --snapshot-schedule"
            );
            upkeep.keep_scheduled = keep as usize;
        }
        Ok(settings)
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) => Err("the limit is 3650d".into()),
        Err(why) => Err(format!("expected a time such as 30s, 10m or 7d: {why}")),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use sheaf_crds::VectorIndex;

    use super::*;

    #[derive(Parser)]
    struct Serve {
        #[command(flatten)]
        args: Args,
    }

    #[test]
    fn a_flag_wins_over_the_manifest_and_that_over_the_default() {
        let manifest = "{apiVersion: sheaf.dev/v1alpha1, kind: VectorIndex, metadata: {name: a},
            spec: {dimensions: 2, replication: Async, maxStaleSeconds: 5,
                routing: {policy: Local, hedgePercent: 0},
                storage: {retentionSeconds: 60, takeOverFrom: them},
                snapshots: {schedule: '@daily', keep: 3}}}";
        let spec = VectorIndex::from_yaml(manifest).unwrap().spec;
        let shown = |flags: &str, spec| {
            let args = Serve::parse_from(format!("serve {flags}").split_whitespace()).args;
            let settings = args.settings(spec, "us".into()).unwrap();
            let Settings {
                claim,
                replication,
                max_stale,
                routing:
                    Routing {
                        rule,
                        hedge_percent,
                    },
                upkeep,
                ..
            } = settings;
            let schedule = upkeep.schedule.map(|schedule| schedule.to_string());
            let (retention, keep) = (upkeep.retention, upkeep.keep_scheduled);
            let take_over = claim.take_over;
            format!(
                "{replication:?} {max_stale:?} {retention:?} {take_over:?} {schedule:?} {keep} \
                 {rule} {hedge_percent}"
            )
        };
        assert_eq!(shown("", None), "Sync 0ns 3600s No None 7 soonest 5");
        assert_eq!(
            shown("", Some(&spec)),
            r#"Async 5s 60s From("them") Some("@daily") 3 local 0"#
        );
        let flags = "--replication sync --max-stale 1m --retention 0 --take-over \
                     --snapshot-schedule @hourly --snapshot-keep 1 \
                     --routing round-robin --hedge-percent 9";
        assert_eq!(
            shown(flags, Some(&spec)),
            r#"Sync 60s 0ns Anyone Some("@hourly") 1 round-robin 9"#
        );
    }
}
