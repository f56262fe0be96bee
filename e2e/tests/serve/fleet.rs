//! Real `sheaf-worker` processes, each on a loopback address of its own, and no operator.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use sheaf_e2e::{client::Client, metrics, wait};
use sheaf_proto::{
    PEER_PORT,
    v1::{Holder, Layout, control_client::ControlClient},
};

use crate::program::{DEADLINE, Process, Sandbox};

pub const DIMENSIONS: usize = 8;
const SHARDS: u32 = 16;

pub struct Pod {
    pub process: Process,
    pub client: Client,
    name: String,
    address: Ipv4Addr,
}

impl Pod {
    /// Starts a worker of the index `docs`, whose owner is `a-cluster`.
    pub fn start(sandbox: &Sandbox, name: &str, data: &str) -> Result<Self> {
        // Its ports are fixed, and other tests run beside this one.
        let byte = [0; 3].map(|_| rand::random_range(1..255));
        let address = Ipv4Addr::new(127, byte[0], byte[1], byte[2]);
        let arguments = format!(
            "--name {name} --index docs --dimensions {DIMENSIONS} --metric Dot --data {data} \
             --owner a-cluster --cache-dir cache --device cpu --bind {address} --advertise {address}"
        );
        Ok(Self {
            process: Process::start(sandbox.command_of("sheaf-worker", &arguments)?)?,
            client: Client::new(&format!("http://{address}:6333"))?,
            name: name.to_owned(),
            address,
        })
    }

    pub async fn probe(&self, path: &str) -> Result<String> {
        Client::new(&format!("http://{}:9090", self.address))?
            .text(path)
            .await
    }

    pub async fn until_ready(&self) -> Result<()> {
        let ready = async || self.probe("/readyz").await.map(drop);
        wait::until("a worker to be ready", DEADLINE, ready).await
    }

    pub async fn is_primary(&self) -> Result<bool> {
        let page = self.probe("/metrics").await?;
        Ok(metrics::values(&page, "sheaf_worker_primary", &[]) == [1.0])
    }
}

/// Commits a layout of `rings`, each of which splits the shards evenly, and waits until it serves.
pub async fn lay_out(epoch: u64, rings: &[&[Pod]]) -> Result<()> {
    let mut holders = Vec::new();
    for (replica, ring) in (0..).zip(rings) {
        holders.extend((0..).zip(*ring).map(|(first, pod)| Holder {
            worker: pod.name.clone(),
            replica,
            shards: (first..SHARDS).step_by(ring.len()).collect(),
        }));
    }
    let layout = Layout {
        epoch,
        shards: SHARDS,
        holders,
    };
    let pods = || rings.iter().copied().flatten();
    let control = |pod: &Pod| ControlClient::connect(format!("http://{}:{PEER_PORT}", pod.address));
    wait::until("the layout to be committed", DEADLINE, async || {
        Ok(control(&rings[0][0])
            .await?
            .propose_layout(layout.clone())
            .await?)
    })
    .await?;
    for pod in pods() {
        wait::until("a worker to hold its shards", DEADLINE, async || {
            let asked = sheaf_proto::v1::ReportRequest {};
            let report = control(pod).await?.report(asked).await?.into_inner();
            let moving = report.arriving_shards + report.leaving_shards;
            ensure!(
                report.layout.as_ref() == Some(&layout) && moving == 0,
                "{report:?}"
            );
            Ok(())
        })
        .await?;
        pod.until_ready().await?;
    }
    Ok(())
}
