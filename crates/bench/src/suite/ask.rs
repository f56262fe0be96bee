//! What is asked for, by flags or over HTTP, and the cases that it comes to.

use serde::{Deserialize, Deserializer, Serialize};
use sheaf_core::{
    Codes, Error, IndexKind, Metric, Quantization, RECALLS, Result, Wiring,
    limits::{MAX_DIMENSIONS, MAX_K, MAX_QUERIES, MAX_RESULTS, at_most},
};
use sheaf_index::{hnsw, ivf};

use super::{Machine, network::Layer};
use crate::search::DEFAULT_RECALL;

const MAX_VECTORS: usize = u32::MAX as usize;
const MAX_DISTINCT_QUERIES: usize = 1_000_000;
const MAX_RECALLS: usize = 16;
/// Queries, or a network's nodes, whose answers are checked. Each costs a pass over all rows.
const CHECKED_QUERIES: usize = 256;
const DEFAULT_BATCH: usize = 100;

/// A benchmark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Quick,
    Distance,
    Hnsw,
    Gnn,
    Quantization,
    Cuda,
    Full,
}

/// The size of a run. The fields have the names of the service's parameters.
#[derive(Debug, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    /// Only `POST /benchmark` takes it: elsewhere the command or the route says which.
    #[arg(skip)]
    pub benchmark_type: Option<Kind>,
    /// Numbers in a vector [default: 128]
    #[arg(long, value_name = "N")]
    dims: Option<usize>,
    /// Vectors to search, or nodes of a graph [default: 100000, and 10000 for quick]
    #[arg(long, value_name = "N")]
    num_vectors: Option<usize>,
    /// Distinct queries, or nodes of a graph to check [default: 1000]
    #[arg(long, value_name = "N")]
    num_queries: Option<usize>,
    /// Neighbours of each query, or edges into each node [default: 10]
    #[arg(short, long, value_name = "N")]
    k: Option<usize>,
    /// Queries in one call [default: both 1 and 100]
    #[arg(long, value_name = "N")]
    batch_size: Option<usize>,
    /// The recall that an HNSW or IVF index tunes itself for. Several, with commas, share one build
    /// [default: 0.95]
    #[arg(long, value_name = "R", value_delimiter = ',')]
    #[serde(default, deserialize_with = "one")]
    recall: Vec<f32>,
}

fn one<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<f32>, D::Error> {
    Option::<f32>::deserialize(from).map(Vec::from_iter)
}

/// A run whose sizes are within the limits.
pub struct Plan {
    pub kind: Kind,
    pub dimensions: usize,
    pub rows: usize,
    pub queries: usize,
    pub k: usize,
    /// None is more than `queries`.
    pub batches: Vec<usize>,
    recalls: Vec<f32>,
    pub cases: Vec<Case>,
}

/// One build, on one device.
pub struct Case {
    pub work: Work,
    pub on_gpu: bool,
}

#[derive(Clone, Copy)]
pub enum Work {
    Search(Metric, Codes),
    Network(Layer),
}

impl Ask {
    pub(super) fn plan(&self, kind: Kind, machine: &Machine) -> Result<Plan> {
        let count = |name: &str, given: Option<usize>, usual, most| match given.unwrap_or(usual) {
            count if (1..=most).contains(&count) => Ok(count),
            count => Err(Error::invalid(format!(
                "{name} is from 1 to {most}, not {count}"
            ))),
        };
        let usual_rows = if kind == Kind::Quick { 10_000 } else { 100_000 };
        let batch = count("batch_size", self.batch_size, 1, MAX_QUERIES)?;
        let usual_queries = batch.max(1_000);
        let queries = count(
            "num_queries",
            self.num_queries,
            usual_queries,
            MAX_DISTINCT_QUERIES,
        )?;
        let mut batches = vec![batch];
        if self.batch_size.is_none() && queries > 1 {
            batches.push(DEFAULT_BATCH.min(queries));
        }
        if kind == Kind::Cuda {
            machine.need_gpu()?;
        }
        let plan = Plan {
            kind,
            dimensions: count("dims", self.dims, 128, MAX_DIMENSIONS)?,
            rows: count("num_vectors", self.num_vectors, usual_rows, MAX_VECTORS)?,
            queries,
            k: count("k", self.k, 10, MAX_K)?,
            batches,
            recalls: match self.recall.is_empty() {
                true => vec![DEFAULT_RECALL],
                false => self.recall.clone(),
            },
            cases: cases(kind, machine.gpu.is_some()),
        };
        at_most(
            "results in a call (batch_size x k)",
            batch * plan.k,
            MAX_RESULTS,
        )?;
        at_most("recalls", self.recall.len(), MAX_RECALLS)?;
        self.fault(&plan)
            .map_or(Ok(plan), |why| Err(Error::invalid(why)))
    }

    /// What does not go together, if anything.
    fn fault(&self, plan: &Plan) -> Option<String> {
        let Plan {
            rows, queries, k, ..
        } = *plan;
        if k >= rows {
            return Some(format!("k is {k}, and must be under num_vectors, {rows}"));
        }
        if let Some(batch) = self.batch_size {
            if plan.kind == Kind::Gnn {
                return Some("gnn takes no batch_size: a pass is over all nodes".into());
            }
            if batch > queries {
                return Some(format!(
                    "batch_size is {batch}, over num_queries, {queries}"
                ));
            }
        }
        let is_approximate = matches!(plan.kind, Kind::Hnsw | Kind::Quantization | Kind::Full);
        if !is_approximate && !self.recall.is_empty() {
            return Some("only hnsw, quantization and full take a recall".into());
        }
        let recalls = *RECALLS.start()..1.0;
        if let Some(recall) = self.recall.iter().find(|&it| !recalls.contains(it)) {
            let least = recalls.start;
            return Some(format!(
                "recall is at least {least} and under 1, not {recall}"
            ));
        }
        plan.cases.iter().find_map(|case| {
            let (index, least_rows) = match case.work {
                Work::Search(_, Codes::Ivf(_)) => (IndexKind::Ivf, ivf::MIN_ROWS),
                Work::Search(_, Codes::Hnsw(_)) => (IndexKind::Hnsw, hnsw::MIN_ROWS),
                _ => return None,
            };
            let (dimensions, most) = (plan.dimensions, index.max_dimensions());
            (rows < least_rows || dimensions > most).then(|| {
                format!(
                    "an {index} index needs at least {least_rows} vectors of at most {most} \
                     dimensions, not {rows} of {dimensions}"
                )
            })
        })
    }
}

fn cases(kind: Kind, has_gpu: bool) -> Vec<Case> {
    let exact = |metric| Work::Search(metric, Codes::Flat);
    let approximate = |codes| Work::Search(Metric::Euclid, codes);
    let distance = [
        Metric::Euclid,
        Metric::Cosine,
        Metric::Dot,
        Metric::Manhattan,
    ]
    .map(exact);
    let hnsw = [approximate(Codes::Hnsw(Wiring::default()))];
    let quantization = Quantization::ALL.map(Codes::Ivf).map(approximate);
    let gnn = Layer::ALL.map(Work::Network);
    let works = match kind {
        Kind::Quick | Kind::Cuda => distance[..1].to_vec(),
        Kind::Distance => distance.to_vec(),
        Kind::Hnsw => hnsw.to_vec(),
        Kind::Quantization => quantization.to_vec(),
        Kind::Gnn => gnn.to_vec(),
        Kind::Full => [&distance[..], &hnsw, &quantization, &gnn].concat(),
    };
    let on = |on_gpu| move |work| Case { work, on_gpu };
    let beside = (has_gpu && matches!(kind, Kind::Cuda | Kind::Full)).then_some(distance[0]);
    (works
        .into_iter()
        .map(on(has_gpu))
        .chain(beside.map(on(false))))
    .collect()
}

impl Plan {
    /// The recalls that an index of these `codes` is timed at.
    pub fn recalls(&self, codes: Codes) -> &[f32] {
        match codes {
            Codes::Flat => &[1.0],
            _ => &self.recalls,
        }
    }

    pub fn checked_queries(&self) -> usize {
        self.queries.min(CHECKED_QUERIES)
    }
}

impl Work {
    pub fn name(self) -> String {
        match self {
            Self::Search(metric, Codes::Flat) => format!("Flat/{metric}"),
            Self::Search(_, codes) => codes.to_string(),
            Self::Network(layer) => layer.class().into(),
        }
    }
}
