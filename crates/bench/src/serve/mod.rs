//! `sheaf bench serve`: the benchmarks on made-up vectors, over HTTP.

pub mod answer;
mod routes;
mod runs;

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    net::{Ipv4Addr, SocketAddr},
};

use anyhow::{Context, Result};
use axum::Router;
use sheaf_service::CancellationToken;

use self::runs::Runs;
use crate::suite::{Machine, Setup};

const DEFAULT_PORT: u16 = 8080;

/// The arguments of `sheaf bench serve`.
#[derive(Debug, clap::Args)]
pub struct Serve {
    /// Where to listen. There is no key, so whoever reaches it can keep the machine busy [default:
    /// $PORT on every address if that is set, and else 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    setup: Setup,
}

#[derive(Debug, PartialEq)]
enum Place {
    At(SocketAddr),
    Everywhere(u16),
}

impl Serve {
    pub(crate) fn run(self) -> Result<()> {
        sheaf_service::init_logging("warn,sheaf_bench=info");
        let runtime = tokio::runtime::Runtime::new()?;
        let served = runtime.block_on(self.serve());
        // A run that has yet to notice the end has nothing to save.
        runtime.shutdown_background();
        served
    }

    async fn serve(self) -> Result<()> {
        let shutdown = sheaf_service::shutdown_on_signal()?;
        let place = place(self.listen, env::var_os("PORT"))?;
        let router = self.router(shutdown.clone())?;
        let listener = match place {
            Place::At(address) => sheaf_service::bind(address).await?,
            Place::Everywhere(port) => sheaf_service::bind_any(port).await?,
        };
        let address = listener.local_addr()?;
        if !address.ip().is_loopback() {
            tracing::warn!("there is no key, so whoever reaches {address} can run benchmarks");
        }
        writeln!(io::stdout(), "Listening on http://{address}")?;
        Ok(sheaf_service::serve(listener, router, shutdown).await?)
    }

    /// Opens the device, and gives the service's routes. `shutdown` stops a run.
    pub fn router(self, shutdown: CancellationToken) -> Result<Router> {
        Ok(routes::router(Runs::new(
            Machine::open(self.setup)?,
            shutdown,
        )))
    }
}

fn place(listen: Option<SocketAddr>, port: Option<OsString>) -> Result<Place> {
    Ok(match (listen, port.filter(|port| !port.is_empty())) {
        (Some(address), _) => Place::At(address),
        (None, None) => Place::At((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into()),
        (None, Some(port)) => {
            let number = port.to_str().and_then(|port| port.parse().ok());
            Place::Everywhere(
                number.with_context(|| format!("PORT is {port:?}, which is no port"))?,
            )
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_to_loopback_unless_the_flag_or_else_the_variable_says_otherwise() {
        let at = |address: &str| Place::At(address.parse().unwrap());
        let placed = |listen: Option<&str>, port: Option<&str>| {
            place(listen.map(|it| it.parse().unwrap()), port.map(Into::into))
        };
        assert_eq!(placed(None, None).unwrap(), at("127.0.0.1:8080"));
        assert_eq!(placed(None, Some("")).unwrap(), at("127.0.0.1:8080"));
        assert_eq!(placed(None, Some("81")).unwrap(), Place::Everywhere(81));
        assert_eq!(placed(Some("[::1]:7"), Some("81")).unwrap(), at("[::1]:7"));
        let said = placed(None, Some("65536")).unwrap_err().to_string();
        assert_eq!(said, "PORT is \"65536\", which is no port");
    }
}
