//! A fuzz target for each of Sheaf's own parsers.
//!
//! A target takes any bytes, and panics only on a bug. `cargo xtask fuzz` runs it under libFuzzer,
//! and this crate's test runs it on seeded changes to its samples.

mod backend;
mod files;
mod models;
mod requests;
#[cfg(test)]
mod seeded;
mod texts;
mod traces;

use std::{env, fs, path::Path, process};

/// A parser, and what must hold of it.
pub struct Target {
    /// Its name on the command line.
    pub name: &'static str,
    /// Checks one input, and tells whether the parser took it.
    pub run: fn(&[u8]) -> bool,
    /// Inputs that the parser takes, from which a search starts.
    pub samples: fn() -> Vec<Vec<u8>>,
}

/// Every target.
pub static TARGETS: [Target; 14] = [
    files::NPY,
    files::VECS,
    files::JSON_LINES,
    files::CSV,
    files::EDGES,
    texts::VECTOR,
    texts::KEY_PATH,
    texts::DATETIME,
    texts::PAYLOAD,
    requests::PACKED,
    requests::REST,
    requests::GRPC,
    traces::TRACE,
    models::MODEL,
];

/// The target that `SHEAF_FUZZ_TARGET` names, with its samples put in `SHEAF_FUZZ_CORPUS`.
///
/// Without such a target, it prints the names of all and ends the process.
pub fn start() -> &'static Target {
    let name = env::var("SHEAF_FUZZ_TARGET").unwrap_or_default();
    let Some(target) = TARGETS.iter().find(|target| target.name == name) else {
        for target in &TARGETS {
            println!("{}", target.name);
        }
        process::exit(i32::from(!name.is_empty()));
    };
    if let Some(corpus) = env::var_os("SHEAF_FUZZ_CORPUS") {
        for (at, sample) in (target.samples)().iter().enumerate() {
            let path = Path::new(&corpus).join(format!("sample-{at}"));
            fs::write(path, sample).expect("the corpus should be a folder that can be written");
        }
    }
    target
}

fn owned(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().into()).collect()
}

/// Checks that clients could parse `payload`.
fn check_payload(payload: &[u8]) {
    if !payload.is_empty() {
        let text = str::from_utf8(payload).expect("a payload is UTF-8");
        if let Err(cause) = sheaf_formats::json::payload(text.into()) {
            panic!("{cause}: {text}");
        }
    }
}
