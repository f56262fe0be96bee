//! Files of requests. What a file holds tells its format, whatever its name.

mod count;
mod delimited;
mod json;
mod recording;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use sheaf_balance::Request;

use delimited::Sheet;
pub use recording::Recording;

/// The most requests in a run.
pub const MAX_REQUESTS: usize = 10_000_000;
/// The text of a file is held whole.
const MAX_TEXT_BYTES: u64 = 2 << 30;

const STDIN: &str = "-";
const MAX_INPUT_TOKENS: u64 = 100_000_000;
const MAX_OUTPUT_TOKENS: u64 = 1_000_000;

/// A field of a request: the names that it goes by, the preferred first.
struct Field(&'static [&'static str]);

const SIZE: Field = Field(&["input_tokens", "input_length", "Request tokens"]);
const STEPS: Field = Field(&["output_tokens", "output_length", "Response tokens"]);

impl Field {
    /// The places among `names` of the most preferred name that is there. Only letters count.
    fn find<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Vec<usize> {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            (name.chars().filter(|c| c.is_alphanumeric())).map(|c| c.to_ascii_lowercase())
        }
        let places = |known: &&str| {
            let found =
                (names.clone().enumerate()).filter(|(_, name)| letters(name).eq(letters(known)));
            Vec::from_iter(found.map(|(at, _)| at))
        };
        (self.0.iter().map(places).find(|places| !places.is_empty())).unwrap_or_default()
    }

    fn listed(&self) -> String {
        let names = Vec::from_iter(self.0.iter().map(|name| format!("{name:?}")));
        match names.split_last() {
            Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
            _ => names.concat(),
        }
    }
}

/// What a file held.
#[derive(Debug)]
pub struct Trace {
    /// In the file's order.
    pub requests: Vec<Request>,
    /// How many had no output, as failed requests do, and the line of the first.
    pub skipped: Option<(usize, u64)>,
    /// When the requests arrived, if a worker recorded them.
    pub recording: Option<Recording>,
    limit: Option<usize>,
}

impl Trace {
    fn is_full(&self) -> bool {
        Some(self.requests.len()) == self.limit
    }

    fn push(&mut self, size: u64, steps: u64, line: impl FnOnce() -> u64) -> Result<()> {
        ensure!(
            size <= MAX_INPUT_TOKENS,
            "the input has {size} tokens, and the most is {MAX_INPUT_TOKENS}"
        );
        ensure!(
            steps <= MAX_OUTPUT_TOKENS,
            "the output has {steps} tokens, and the most is {MAX_OUTPUT_TOKENS}"
        );
        if steps == 0 {
            self.skipped.get_or_insert_with(|| (0, line())).0 += 1;
            return Ok(());
        }
        self.keep(Request { size, steps })
    }

    fn keep(&mut self, request: Request) -> Result<()> {
        ensure!(
            self.requests.len() < MAX_REQUESTS,
            "there are more than {MAX_REQUESTS} requests: take the first with --requests"
        );
        self.requests.push(request);
        Ok(())
    }
}

/// The first `limit` requests of a file, or all of them. The file `-` is standard input.
pub fn read(path: &Path, limit: Option<usize>) -> Result<Trace> {
    let trace = if path == Path::new(STDIN) {
        parse(io::stdin(), limit)
    } else {
        (File::open(path).map_err(Into::into)).and_then(|file| parse(file, limit))
    };
    trace.with_context(|| name(path))
}

/// What reports and errors call a file.
pub(crate) fn name(path: &Path) -> String {
    if path == Path::new(STDIN) {
        return "standard input".into();
    }
    path.display().to_string()
}

/// [`read`], for bytes from anywhere.
pub fn parse(bytes: impl Read, limit: Option<usize>) -> Result<Trace> {
    let mut bytes = BufReader::new(bytes);
    let bytes: Box<dyn Read> = match bytes.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(bytes)),
        _ => Box::new(bytes),
    };
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
    let mut text = Vec::new();
    decoded.take(MAX_TEXT_BYTES + 1).read_to_end(&mut text)?;
    ensure!(
        text.len() as u64 <= MAX_TEXT_BYTES,
        "it has more than 2 GiB of text: give a part of it"
    );
    let text = String::from_utf8_lossy(&text);

    let mut trace = Trace {
        requests: Vec::new(),
        skipped: None,
        recording: None,
        limit,
    };
    match text.trim_start().chars().next() {
        Some('{' | '[') => json::read(&text, &mut trace)?,
        Some(_) => read_csv(&text, &mut trace)?,
        None => bail!("it is empty"),
    }
    ensure!(
        !trace.requests.is_empty(),
        "it has no request with any output"
    );
    Ok(trace)
}

fn read_csv(text: &str, trace: &mut Trace) -> Result<()> {
    if let Some((sheet, [size, steps])) = Sheet::with(text, [&SIZE, &STEPS])? {
        return sheet.read(trace, |row, trace| {
            trace.push(row.count(size)?, row.count(steps)?, || row.line())
        });
    }
    if let Some((sheet, columns)) = Sheet::with(text, recording::FIELDS)? {
        return recording::read(sheet, columns, trace);
    }
    let first = text.trim_start().lines().take(1).flat_map(str::chars);
    let [arrival, scan] = recording::FIELDS.map(Field::listed);
    bail!(
        "it is not JSON, and no CSV header has both a column {} and a column {}, \
         or a worker's {arrival} and {scan}; it begins {:?}",
        SIZE.listed(),
        STEPS.listed(),
        String::from_iter(first.take(80))
    )
}

/// The line of `text` on which the byte at `offset` lies.
fn line_at(text: &str, offset: usize) -> u64 {
    let before = &text.as_bytes()[..offset];
    let count = |end: u8| before.iter().filter(|&&byte| byte == end).count() as u64;
    1 + count(b'\n').max(count(b'\r'))
}
