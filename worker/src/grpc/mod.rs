//! A worker on a real network.

mod client;
mod server;

use std::{net::IpAddr, path::PathBuf, sync::Arc};

use prometheus::Registry;
use sheaf_collective::GrpcTransport;
use sheaf_core::{Error, Result, VectorSpec};
use sheaf_store::Store;
use tokio::net::TcpListener;

use crate::{Clock, Config, Hardware, Settings, Surroundings, Worker};

/// Above the largest write and the largest answer.
const MAX_MESSAGE_BYTES: usize = 512 << 20;

/// What a worker on a real network is started from.
pub struct Launch {
    /// Its name in layouts.
    pub name: String,
    /// Where it serves its peers and the operator.
    pub listener: TcpListener,
    /// The address at which they reach `listener`.
    pub advertise: IpAddr,
    /// As in [`Config`].
    pub declared: Option<(String, VectorSpec)>,
    /// As in [`Config`].
    pub cache_dir: PathBuf,
    /// Its device.
    pub hardware: Hardware,
    /// The index's bucket or folder.
    pub store: Store,
    /// As in [`Config`].
    pub settings: Settings,
}

impl Launch {
    /// Starts the worker and its gRPC server, which run until [`Worker::stop`].
    pub fn start(self, registry: &Registry) -> Result<Arc<Worker>> {
        let bound = self.listener.local_addr();
        let mut address = bound.map_err(|why| Error::internal(why.to_string()))?;
        address.set_ip(self.advertise);
        let config = Config {
            name: self.name,
            address: address.to_string(),
            declared: self.declared,
            cache_dir: self.cache_dir,
            settings: self.settings,
        };
        let surroundings = Surroundings {
            seed: self.store.random_id(),
            store: self.store,
            peers: Arc::new(client::GrpcPeers::default()),
            transport: Arc::new(GrpcTransport::default()),
            clock: Clock::default(),
            spawner: Arc::new(|task| drop(tokio::spawn(task))),
        };
        let worker = Worker::start(config, self.hardware, surroundings, registry)?;
        worker.spawn(server::serve(worker.clone(), self.listener));
        Ok(worker)
    }
}
