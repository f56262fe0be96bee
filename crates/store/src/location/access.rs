//! How buckets are reached.

use std::{collections::BTreeMap, env, fs, time::Duration};

use object_store::{Certificate, ClientOptions};

use super::{Cause, Cloud};

const ENDPOINT: &str = "SHEAF_STORE_ENDPOINT";
const REGION: &str = "SHEAF_STORE_REGION";
const ALLOW_HTTP: &str = "SHEAF_STORE_ALLOW_HTTP";
const CA_FILE: &str = "SHEAF_STORE_CA_FILE";

/// The variables without which a cloud's client falls back on the machine's own identity.
const KEYS: [&str; 4] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "AZURE_STORAGE_ACCOUNT_KEY",
];

/// The most for any request. Each has a shorter deadline of its own, by its size.
const REQUEST_DEADLINE: Duration = Duration::from_secs(900);

/// Environment variables: each cloud's own, and `SHEAF_STORE_*`, which win over those.
///
/// It has no `Debug`, since it holds keys.
#[derive(Clone, Default)]
pub struct Access(BTreeMap<String, String>);

impl Access {
    /// This process's variables.
    pub fn from_env() -> Self {
        let text = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::of_variables(text)
    }

    /// An empty variable counts as unset, unless it is a key.
    fn of_variables(variables: impl Iterator<Item = (String, String)>) -> Self {
        let counts =
            |(name, value): &(String, String)| !value.is_empty() || KEYS.contains(&&**name);
        Self(variables.filter(counts).collect())
    }

    /// Refuses an empty key. Taken for none, it would have the metadata service asked, and so let
    /// whoever writes a pod's Secret act as its node.
    pub(super) fn check_keys(&self, cloud: Cloud) -> Result<(), Cause> {
        let is_empty =
            |name: &&str| name.starts_with(cloud.variable_prefix()) && self.get(name) == Some("");
        match KEYS.into_iter().find(is_empty) {
            Some(name) => Err(format!("{name} is empty").into()),
            None => Ok(()),
        }
    }

    /// Sets the endpoint, unless `SHEAF_STORE_ENDPOINT` does. `http://` here allows plain HTTP.
    pub fn default_endpoint(&mut self, endpoint: &str) {
        if self.get(ENDPOINT).is_none() && endpoint.starts_with("http://") {
            self.default_to(ALLOW_HTTP, "true");
        }
        self.default_to(ENDPOINT, endpoint);
    }

    /// Sets S3's region, unless `SHEAF_STORE_REGION` does.
    pub fn default_region(&mut self, region: &str) {
        self.default_to(REGION, region);
    }

    fn default_to(&mut self, name: &str, value: &str) {
        self.0.entry(name.into()).or_insert_with(|| value.into());
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The first of `names` that is set, and its value.
    fn first(&self, names: &[&'static str]) -> Option<(&'static str, &str)> {
        names.iter().find_map(|&name| Some((name, self.get(name)?)))
    }

    /// The cloud's own variables, under the names that `object_store` parses.
    pub(super) fn of(&self, cloud: Cloud) -> impl Iterator<Item = (String, &str)> {
        let variables = self.0.iter();
        let own = variables.filter(move |(name, _)| name.starts_with(cloud.variable_prefix()));
        own.map(|(name, value)| (name.to_ascii_lowercase(), value.as_str()))
    }

    /// The server to use instead of the cloud's own. It is checked here, since the client
    /// panics on some bad addresses and calls others a "builder error".
    pub(super) fn endpoint(&self, cloud: Cloud) -> Result<Option<&str>, Cause> {
        let own = || self.first(cloud.endpoint_variables());
        let Some((name, endpoint)) = self.first(&[ENDPOINT]).or_else(own) else {
            return Ok(None);
        };
        let plain = |c: char| c.is_ascii_alphanumeric() || "-._~%:/[]".contains(c);
        let well_formed = endpoint.chars().all(plain) && url::Url::parse(endpoint).is_ok();
        match endpoint.split_once("://") {
            Some(("https", _)) if well_formed => {}
            Some(("http", _)) if well_formed && self.allows_http(cloud)? => {}
            Some(("http", _)) if well_formed => {
                let why = format!("{endpoint} is plain HTTP, which needs {ALLOW_HTTP}=true");
                return Err(why.into());
            }
            // Without the value, which may hold a password.
            _ => return Err(format!("{name} must be a URL such as https://HOST:PORT").into()),
        }
        Ok(Some(endpoint.trim_end_matches('/')))
    }

    pub(super) fn region(&self) -> Result<Option<&str>, Cause> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        match self.first(&[REGION, "AWS_REGION", "AWS_DEFAULT_REGION"]) {
            Some((name, region)) if !region.chars().all(plain) => {
                Err(format!("{name} is {region:?}, which is no region").into())
            }
            found => Ok(found.map(|(_, region)| region)),
        }
    }

    fn allows_http(&self, cloud: Cloud) -> Result<bool, Cause> {
        let own = format!("{}ALLOW_HTTP", cloud.variable_prefix());
        let set = |name| Some((name, self.get(name)?));
        let Some((name, value)) = set(ALLOW_HTTP).or_else(|| set(&own)) else {
            return Ok(false);
        };
        match value.to_ascii_lowercase().as_str() {
            "true" | "1" | "yes" | "y" | "on" => Ok(true),
            "false" | "0" | "no" | "n" | "off" => Ok(false),
            _ => Err(format!("{name} is {value:?}, expected true or false").into()),
        }
    }

    /// Our deadlines, then what the cloud's variables say of HTTP, then ours.
    pub(super) fn client_options(&self, cloud: Cloud) -> Result<ClientOptions, Cause> {
        let mut options = ClientOptions::new().with_timeout(REQUEST_DEADLINE);
        for (name, value) in self.of(cloud) {
            if let Ok(key) = name[cloud.variable_prefix().len()..].parse() {
                options = options.with_config(key, value);
            }
        }
        if let Some(path) = self.get(CA_FILE) {
            let certificates =
                read_bundle(path).map_err(|why| format!("{CA_FILE} {path}: {why}"))?;
            for certificate in certificates {
                options = options.with_root_certificate(certificate);
            }
        }
        Ok(options.with_allow_http(self.allows_http(cloud)?))
    }
}

fn read_bundle(path: &str) -> Result<Vec<Certificate>, Cause> {
    match Certificate::from_pem_bundle(&fs::read(path)?) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err("it is no bundle of PEM certificates".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(variables: &[(&str, &str)]) -> Access {
        Access::of_variables(variables.iter().map(|&(k, v)| (k.into(), v.into())))
    }

    #[test]
    fn an_empty_key_is_refused_and_not_taken_for_none() {
        for (url, key) in ["s3://b", "s3://b", "gs://b", "az://b"]
            .into_iter()
            .zip(KEYS)
        {
            let access = access(&[(key, ""), (ENDPOINT, "https://127.0.0.1:1")]);
            let location: crate::Location = url.parse().unwrap();
            let error = location.open_with(&access).unwrap_err();
            assert!(
                error.message.ends_with(&format!("{key} is empty")),
                "{error}"
            );
        }
        assert_eq!(access(&[(REGION, "")]).region().unwrap(), None);
    }

    #[test]
    fn sheafs_variables_win_over_a_manifest_and_that_over_the_clouds() {
        let mut access = access(&[("AWS_ENDPOINT", "https://cloud"), (REGION, "ours")]);
        assert_eq!(access.endpoint(Cloud::S3).unwrap(), Some("https://cloud"));
        assert_eq!(access.endpoint(Cloud::Gcs).unwrap(), None);
        access.default_endpoint("http://manifest/");
        access.default_region("manifest");
        assert_eq!(access.endpoint(Cloud::S3).unwrap(), Some("http://manifest"));
        assert_eq!(access.region().unwrap(), Some("ours"));
    }

    #[test]
    fn a_bad_setting_is_named() {
        let http = (ENDPOINT, "http://127.0.0.1:1");
        let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
        #[rustfmt::skip]
        let cases: [(&[_], _); 9] = [
            (&[http], "needs SHEAF_STORE_ALLOW_HTTP=true"),
            (&[http, ("AWS_ALLOW_HTTP", "true"), (ALLOW_HTTP, "false")], "plain HTTP"),
            (&[(ALLOW_HTTP, "maybe")], "expected true or false"),
            (&[("AWS_ENDPOINT", "127.0.0.1:9000")], "AWS_ENDPOINT must be a URL"),
            (&[(ENDPOINT, "https://127.0.0.1\n")], "must be a URL"),
            (&[(ENDPOINT, "https://")], "must be a URL"),
            (&[("AWS_REGION", "us east")], "which is no region"),
            (&[(CA_FILE, "/absent.pem")], "/absent.pem: No such file"),
            (&[(CA_FILE, manifest)], "no bundle of PEM certificates"),
        ];
        for (variables, cause) in cases {
            let access = access(variables);
            let checked = (access.endpoint(Cloud::S3))
                .and(access.region())
                .and(access.client_options(Cloud::S3));
            let message = checked.unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
