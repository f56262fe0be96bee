//! A folder of `base.npy`, `query.npy` and `truth.npy`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sheaf_core::{Metric, Payload, PointId, Points, VectorSpec};
use sheaf_formats::npy::Reader;

/// Base rows that are in memory at once.
pub const BATCH_BYTES: usize = 4 << 20;

/// A data set whose three files agree with each other. The base rows stay on disk.
pub struct Dataset {
    pub spec: VectorSpec,
    /// The queries, one after the other.
    pub queries: Vec<f32>,
    /// The `k` nearest base rows of each query, nearest first.
    pub truth: Vec<Vec<PointId>>,
    base: Reader,
    base_path: PathBuf,
    rows_read: u64,
}

impl Dataset {
    pub fn open(folder: &Path, k: usize) -> Result<Self> {
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let [base_path, query_path, truth_path] =
            ["base.npy", "query.npy", "truth.npy"].map(|name| folder.join(name));
        let base = Reader::open(&base_path)?;
        let spec =
            VectorSpec::new(base.columns(), Metric::Euclid).with_context(named(&base_path))?;
        let rows = base.rows();
        ensure!(
            rows >= k,
            "{}: {rows} rows are fewer than {k}",
            base_path.display()
        );

        let queries = Reader::open(&query_path)?;
        let query_count = queries.rows();
        let queries = read_queries(queries, spec).with_context(named(&query_path))?;
        let truth = Reader::open(&truth_path)?;
        let truth = read_truth(truth, query_count, rows, k).with_context(named(&truth_path))?;
        Ok(Self {
            spec,
            queries,
            truth,
            base,
            base_path,
            rows_read: 0,
        })
    }

    /// The next base rows, each with its position as its id; none at the end.
    pub fn next_points(&mut self) -> Result<Option<Points>> {
        let dimensions = self.spec.dimensions;
        let values = self.base.read_floats(self.batch_rows())?;
        let mut points = Points::default();
        for vector in values.chunks(dimensions) {
            let id = PointId::Integer(self.rows_read);
            let pushed = points.push(&self.spec, id, vector, Payload::new());
            pushed.with_context(named(&self.base_path))?;
            self.rows_read += 1;
        }
        Ok((!points.is_empty()).then_some(points))
    }

    /// The rows of one write.
    pub fn batch_rows(&self) -> usize {
        BATCH_BYTES / size_of::<f32>() / self.spec.dimensions
    }

    /// The base rows, all in memory, one after the other.
    pub fn all_rows(&self) -> Result<Vec<f32>> {
        Ok(Reader::open(&self.base_path)?.read_floats(usize::MAX)?)
    }
}

fn named(path: &Path) -> impl FnOnce() -> String {
    || path.display().to_string()
}

fn read_queries(mut file: Reader, spec: VectorSpec) -> Result<Vec<f32>> {
    let (columns, dimensions) = (file.columns(), spec.dimensions);
    ensure!(file.rows() > 0, "there is no query");
    ensure!(
        columns == dimensions,
        "{columns} dimensions, but base.npy has {dimensions}"
    );
    let queries = file.read_floats(usize::MAX)?;
    for (row, query) in queries.chunks(dimensions).enumerate() {
        spec.check(query).with_context(|| format!("row {row}"))?;
    }
    Ok(queries)
}

fn read_truth(
    mut file: Reader,
    queries: usize,
    base_rows: usize,
    k: usize,
) -> Result<Vec<Vec<PointId>>> {
    let (rows, columns) = (file.rows(), file.columns());
    ensure!(rows == queries, "{rows} rows, but query.npy has {queries}");
    ensure!(
        columns >= k,
        "{columns} neighbours of each query are fewer than {k}"
    );
    let id = |&row: &i64| match u64::try_from(row) {
        Ok(row) if row < base_rows as u64 => Ok(PointId::Integer(row)),
        _ => bail!("it names row {row}, but base.npy has {base_rows} rows"),
    };
    let nearest = |_| file.read_integers(1)?.iter().take(k).map(id).collect();
    (0..rows).map(nearest).collect()
}
