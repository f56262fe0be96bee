//! Files as their writers really produce them, and as they get damaged.

mod columns;
mod csv;
mod edges;
mod ids;
mod inputs;
mod jsonl;
mod matrix;
mod npy;
mod parquet;
mod vector;
mod write;

use std::io::{Cursor, Write};

use flate2::{Compression, write::GzEncoder};
use proptest::{prelude::*, test_runner::RngSeed};
use sheaf_core::PointId;
use sheaf_formats::{About, Input, Options, Reader, Result};
use tempfile::NamedTempFile;

#[derive(Clone, Debug, PartialEq)]
struct Row {
    id: Option<PointId>,
    vector: Vec<f32>,
    payload: String,
}

fn row(id: impl Into<Option<u64>>, vector: &[f32], payload: &str) -> Row {
    Row {
        id: id.into().map(PointId::Integer),
        vector: vector.into(),
        payload: payload.into(),
    }
}

fn drain(reader: &mut Reader) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for batch in reader {
        let batch = batch?;
        let vectors = batch.vectors.chunks(batch.dimensions);
        rows.extend(vectors.enumerate().map(|(at, vector)| Row {
            id: batch.ids.as_ref().map(|ids| ids[at]),
            vector: vector.into(),
            payload: str::from_utf8(&batch.payloads[at]).unwrap().into(),
        }));
    }
    Ok(rows)
}

fn read_input(input: Input, options: &Options) -> Result<(Vec<Row>, About)> {
    let mut reader = sheaf_formats::open(input, options)?;
    Ok((drain(&mut reader)?, reader.about().clone()))
}

fn read_with(name: &str, bytes: impl AsRef<[u8]>, options: &Options) -> Result<(Vec<Row>, About)> {
    read_input(Input::bytes(name, bytes.as_ref().into()), options)
}

fn piped(name: &str, bytes: &[u8]) -> Input {
    Input::stream(name, Cursor::new(bytes.to_vec()))
}

/// The rows of a file, which a pipe of it must give too.
#[track_caller]
fn rows(name: &str, bytes: impl AsRef<[u8]>) -> Vec<Row> {
    let (bytes, options) = (bytes.as_ref(), Options::default());
    let shown = bytes[..bytes.len().min(300)].escape_ascii();
    let (rows, _) = read_with(name, bytes, &options).unwrap_or_else(|e| panic!("{e}: {shown}"));
    assert_eq!(read_input(piped(name, bytes), &options).unwrap().0, rows);
    rows
}

#[track_caller]
fn notes(name: &str, bytes: impl AsRef<[u8]>) -> String {
    let (_, about) = read_with(name, bytes, &Options::default()).unwrap();
    about.notes.join("\n")
}

/// Checks that a file is refused, with a message that starts with its name and holds `part`.
#[track_caller]
fn refused(name: &str, bytes: impl AsRef<[u8]>, part: &str) {
    let error = read_with(name, bytes, &Options::default()).expect_err(part);
    let message = error.to_string();
    assert!(message.starts_with(name) && error.io.is_none(), "{error:?}");
    assert!(message.contains(part), "{message:?} lacks {part:?}");
}

fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn seeded() -> ProptestConfig {
    let is_full = std::env::var_os("SHEAF_TEST_FULL").is_some();
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: if is_full { 5_000 } else { 128 },
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn finite() -> impl Strategy<Value = f32> {
    let any_bits = any::<u32>().prop_map(f32::from_bits);
    let any_finite = any_bits.prop_filter("finite", |x| x.is_finite());
    prop_oneof![any_finite, -2f32..2.0, Just(0.0), Just(1.0)]
}

/// One to five vectors of one length.
fn vectors() -> impl Strategy<Value = Vec<Vec<f32>>> {
    use prop::collection::vec;
    (1..5usize).prop_flat_map(|length| vec(vec(finite(), length), 1..6))
}

/// Text that is full of what delimits cells, rows and strings.
const AWKWARD: &str = r#"[a1é語😀 ,;|\t\r\n"'\\\[\]{}]{0,12}"#;
