//! `sheaf plan`: the workers that the operator would start on some idle GPUs, and their shards.

use std::{io::Write, path::PathBuf};

use anyhow::{Context, bail};
use serde::Serialize;
use sheaf_core::memory::{ByteSize, DeviceKind, GPU_RESERVE_BYTES, usable_gpu_bytes};
use sheaf_crds::{Quantity, VectorIndexSpec};
use sheaf_placement::{
    Demand, DeviceChoice, Gpu, Host, Siblings, Worker, apportion, choose_device, choose_gpus,
    choose_hosts, size_cpu_workers,
};

use crate::{Output, manifest};

/// What to plan, and on which GPUs.
#[derive(clap::Args)]
pub struct Args {
    /// A file with a VectorIndex.
    #[arg(short = 'f', long = "file", value_name = "MANIFEST")]
    manifest: PathBuf,
    /// The free memory of each GPU, as in 80Gi,24Gi. With none, GPUs of the manifest's
    /// worker.gpuMemory, or else no GPU.
    #[arg(long, value_name = "SIZES", value_delimiter = ',')]
    gpus: Vec<Quantity>,
    /// How to report.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

#[derive(Debug, Serialize)]
struct Plan {
    #[serde(skip)]
    device: DeviceChoice,
    shards: u32,
    workers: Vec<PlannedWorker>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct PlannedWorker {
    /// The position in `--gpus`, or among the hinted GPUs; `None` on a CPU.
    gpu: Option<usize>,
    replica: u32,
    usable_bytes: u64,
    planned_bytes: u64,
    #[serde(skip)]
    disk_bytes: u64,
    shards: usize,
}

/// Prints the plan, or fails with the reason why the index does not fit.
pub fn run(args: Args) -> anyhow::Result<()> {
    let index = manifest::read(&args.manifest)?;
    let plan = plan(&index.spec, &args.gpus)?;
    let report = match args.output {
        Output::Text => table(&plan),
        Output::Json => serde_json::to_string(&plan)? + "\n",
    };
    if args.output == Output::Json && plan.device.kind() == DeviceKind::Cpu {
        eprintln!("No GPU is used, because {}.", plan.device);
    }
    (std::io::stdout().write_all(report.as_bytes())).context("cannot print the plan")
}

fn plan(spec: &VectorIndexSpec, sizes: &[Quantity]) -> anyhow::Result<Plan> {
    let demand = spec.demand();
    if let Some(Quantity(bytes)) = sizes.iter().find(|size| size.0 <= GPU_RESERVE_BYTES) {
        bail!(
            "--gpus: {bytes} bytes leave nothing beside the {} that is kept free on each GPU; \
             give a unit, as in 24Gi",
            ByteSize(GPU_RESERVE_BYTES)
        );
    }
    let sizes = match spec.worker.gpu_memory {
        Some(hint) if sizes.is_empty() => vec![hint; demand.max_workers * spec.replicas as usize],
        _ => sizes.to_vec(),
    };
    let device = choose_device(spec.device.kind(), &demand, !sizes.is_empty());
    let rings: Vec<Vec<(Option<usize>, u64)>> = match device.kind() {
        DeviceKind::Cpu => {
            let sized = size_cpu_workers(&demand);
            vec![vec![(None, sized.usable_bytes); sized.count]; spec.replicas as usize]
        }
        DeviceKind::Gpu => {
            let usable =
                |size: &Quantity| usable_gpu_bytes(size.0, 0, spec.worker.gpu_limit_bytes());
            let usable_bytes: Vec<u64> = sizes.iter().map(usable).collect();
            let sized = |ring: Vec<usize>| ring.into_iter().map(|at| (Some(at), usable_bytes[at]));
            let rings = gpu_rings(&demand, spec.replicas as usize, &usable_bytes)?;
            rings.into_iter().map(sized).map(Vec::from_iter).collect()
        }
    };

    let mut names = 0..;
    let mut named = |ring: &Vec<(_, u64)>| {
        let worker = |(&(_, usable_bytes), name): (_, u32)| Worker {
            name: name.to_string(),
            usable_bytes,
        };
        ring.iter().zip(&mut names).map(worker).collect()
    };
    let workers: Vec<Vec<Worker>> = rings.iter().map(&mut named).collect();
    let shard_bytes = demand.shard_bytes(device.kind());
    let layout = apportion(demand.shards, shard_bytes, &workers, None)?;
    let workers = (layout.holders.iter().zip(rings.concat()))
        .map(|(holder, (gpu, usable_bytes))| PlannedWorker {
            gpu,
            replica: holder.replica,
            usable_bytes,
            planned_bytes: shard_bytes * holder.shards.len() as u64,
            disk_bytes: demand.disk_bytes(holder.shards.len() as u32),
            shards: holder.shards.len(),
        })
        .collect();
    Ok(Plan {
        device,
        shards: layout.shards,
        workers,
    })
}

/// The positions of each ring's GPUs, which are taken to be idle and each on a node of its own.
fn gpu_rings(
    demand: &Demand,
    replicas: usize,
    usable_bytes: &[u64],
) -> anyhow::Result<Vec<Vec<usize>>> {
    let mut free: Vec<usize> = (0..usable_bytes.len()).collect();
    let mut rings = Vec::new();
    for ring in 0..replicas {
        let host = |&at: &usize| Host {
            zone: None,
            usable_bytes: usable_bytes[at],
        };
        let hosts: Vec<Host> = free.iter().map(host).collect();
        let among = |pool: &[usize]| {
            let idle = |&at: &usize| Gpu {
                usable_bytes: hosts[at].usable_bytes,
                utilization_percent: Some(0),
            };
            let chosen = choose_gpus(demand, &Vec::from_iter(pool.iter().map(idle)));
            chosen.map(|chosen| Vec::from_iter(chosen.into_iter().map(|at| pool[at])))
        };
        let siblings = Siblings {
            waiting: replicas - ring - 1,
            ..Siblings::default()
        };
        let fits = |pool: &[usize]| among(pool).ok();
        let chosen = match among(&choose_hosts(&hosts, &siblings, fits, fits)) {
            Err(why) if ring > 0 => {
                bail!("there are GPUs for {ring} of {replicas} replicas; on the rest, {why}")
            }
            chosen => Vec::from_iter(chosen?.into_iter().map(|at| free[at])),
        };
        free.retain(|at| !chosen.contains(at));
        rings.push(chosen);
    }
    Ok(rings)
}

fn table(plan: &Plan) -> String {
    let kind = match plan.device.kind() {
        DeviceKind::Cpu => "CPU",
        DeviceKind::Gpu => "GPU",
    };
    let mut table = format!(
        "{} shards on the {kind}, because {}.\n\nWORKER  RING  GPU      USABLE     PLANNED        DISK  SHARDS\n",
        plan.shards, plan.device
    );
    for (at, worker) in plan.workers.iter().enumerate() {
        table += &format!(
            "{at:>6}  {:>4}  {:>3}  {:>10}  {:>10}  {:>10}  {:>6}\n",
            worker.replica,
            worker.gpu.map_or("-".into(), |gpu| gpu.to_string()),
            ByteSize(worker.usable_bytes),
            ByteSize(worker.planned_bytes),
            ByteSize(worker.disk_bytes),
            worker.shards,
        );
    }
    table
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn planned(mut spec: Value, gpus: &[u64]) -> anyhow::Result<Plan> {
        spec["dimensions"] = json!(768);
        let sizes: Vec<Quantity> = gpus.iter().map(|gib| Quantity(gib << 30)).collect();
        plan(&serde_json::from_value(spec)?, &sizes)
    }

    #[test]
    fn the_json_lists_the_fewest_gpus_by_their_position() {
        let plan = planned(json!({ "capacity": 51_200_000 }), &[24, 8, 80]).unwrap();
        let shard_bytes: u64 = 200_000 * (2 * 768 + 16);
        let worker = |gpu, gib: u64, shards: u64| {
            json!({
                "gpu": gpu,
                "replica": 0,
                "usableBytes": (gib << 30) - (512 << 20),
                "plannedBytes": shards * shard_bytes,
                "shards": shards,
            })
        };
        assert_eq!(
            json!(plan),
            json!({ "shards": 256, "workers": [worker(0, 24, 58), worker(2, 80, 198)] })
        );
    }

    #[test]
    fn each_ring_gets_gpus_of_its_own_or_the_refusal_says_how_many_do() {
        let spec = json!({ "capacity": 51_200_000, "replicas": 2 });
        let workers = planned(spec.clone(), &[80, 80, 24, 24]).unwrap().workers;
        let places = workers
            .iter()
            .map(|w| (w.replica, w.gpu.unwrap(), w.shards));
        let expected = [(0, 0, 198), (0, 2, 58), (1, 1, 198), (1, 3, 58)];
        assert_eq!(Vec::from_iter(places), expected);
        let refusal = planned(spec, &[80, 24, 24]).unwrap_err().to_string();
        assert!(refusal.starts_with("there are GPUs for 1 of 2 replicas"));
        assert!(refusal.contains("bytes (20.6 GiB) are free"), "{refusal}");
    }

    #[test]
    fn a_small_index_takes_no_gpu_unless_it_asks_for_one() {
        let table = table(&planned(json!({}), &[80]).unwrap());
        assert!(table.contains("CPU, because the planned index is under 256.0 MiB"));
        assert!(table.ends_with("     0     0    -   256.0 MiB   151.2 MiB   438.2 MiB     256\n"));
        let spec = json!({ "device": "GPU", "worker": { "gpuMemoryLimit": "1Gi" } });
        let worker = &planned(spec, &[80]).unwrap().workers[0];
        assert_eq!((worker.gpu, worker.usable_bytes), (Some(0), 1 << 30));
    }

    #[test]
    fn the_hint_stands_in_for_gpus_that_are_not_listed() {
        let spec = json!({ "capacity": 51_200_000, "worker": { "gpuMemory": "24Gi" } });
        assert_eq!(planned(spec.clone(), &[]).unwrap().workers.len(), 4);
        assert_eq!(planned(spec, &[96]).unwrap().workers.len(), 1);
    }

    #[test]
    fn a_size_without_a_unit_is_refused_by_name() {
        let spec = serde_json::from_value(json!({ "dimensions": 4 })).unwrap();
        let refusal = plan(&spec, &[Quantity(80 << 30), Quantity(24)]).unwrap_err();
        assert!(
            refusal.to_string().starts_with("--gpus: 24 bytes"),
            "{refusal}"
        );
    }

    #[test]
    fn what_does_not_fit_says_bytes_needed_and_bytes_free() {
        let refusal = planned(json!({ "capacity": 51_200_000 }), &[24]).unwrap_err();
        assert_eq!(
            refusal.to_string(),
            "the index does not fit: it needs 79462400000 bytes (74.0 GiB), \
             and 22078816256 bytes (20.6 GiB) are free for 1 worker"
        );
    }
}
