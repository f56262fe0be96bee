//! Microsoft's emulator of Azure Blob Storage on loopback, with one empty container.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, StatusCode};
use sheaf_e2e::{metrics::TOOLS_HINT, wait};
use tempfile::TempDir;
use tokio::process::Command;

use crate::program::{DEADLINE, Process, free_address, shell};

const ACCOUNT: &str = "testaccount";
const KEY: &str = "test-key";
const KEY_IN_BASE64: &str = "dGVzdC1rZXk=";

pub struct Azurite {
    _process: Process,
    url: String,
    /// A query string that allows the test's own requests.
    signature: String,
    _folder: TempDir,
}

impl Azurite {
    pub async fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        let port = free_address()?.port();
        let mut command = Command::new("azurite-blob");
        command
            .args(["--blobHost", "127.0.0.1", "--blobPort", &port.to_string()])
            .args(["--silent", "--inMemoryPersistence", "--disableTelemetry"])
            .env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{KEY_IN_BASE64}"))
            .current_dir(&folder);
        let process = Process::start(command);
        let process = process.with_context(|| format!("cannot start Azurite: {TOOLS_HINT}"))?;

        // An account's shared access signature: to read and write, blobs, containers and objects.
        let sign = format!(
            r"printf '{ACCOUNT}\nrw\nb\nco\n\n2999-01-01\n\n\n2019-12-12\n' |
              openssl dgst -sha256 -hmac {KEY} -binary | openssl base64"
        );
        let signed = shell(folder.path(), &sign)
            .await?
            .trim()
            .replace('+', "%2B");
        let azurite = Self {
            _process: process,
            url: format!("http://127.0.0.1:{port}/{ACCOUNT}"),
            signature: format!("sp=rw&ss=b&srt=co&se=2999-01-01&sv=2019-12-12&sig={signed}"),
            _folder: folder,
        };
        let create = async || azurite.ask(Method::PUT, "vectors?restype=container&").await;
        let status = wait::until("Azurite to start", DEADLINE, create).await?;
        ensure!(status == StatusCode::CREATED, "no container: {status}");
        Ok(azurite)
    }

    async fn ask(&self, method: Method, path: &str) -> Result<StatusCode> {
        let url = format!("{}/{path}{}", self.url, self.signature);
        let http = reqwest::Client::builder().no_proxy().build()?;
        Ok(http.request(method, url).send().await?.status())
    }

    pub async fn has(&self, key: &str) -> Result<bool> {
        match self.ask(Method::HEAD, &format!("vectors/{key}?")).await? {
            StatusCode::OK => Ok(true),
            StatusCode::NOT_FOUND => Ok(false),
            status => anyhow::bail!("cannot look for {key}: {status}"),
        }
    }

    /// What a program needs to reach it.
    pub fn environment(&self) -> [(&'static str, OsString); 4] {
        [
            ("AZURE_STORAGE_ACCOUNT_NAME", ACCOUNT),
            ("AZURE_STORAGE_ACCOUNT_KEY", KEY_IN_BASE64),
            ("SHEAF_STORE_ENDPOINT", &self.url),
            ("SHEAF_STORE_ALLOW_HTTP", "true"),
        ]
        .map(|(name, value)| (name, value.into()))
    }
}
