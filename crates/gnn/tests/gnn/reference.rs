//! Each layer as its definition reads: in f64, an edge at a time.

use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

use crate::{Edge, State};

type Rows = Vec<Vec<f64>>;

/// A layer of a random kind, with random options and weights, which go into `state`.
pub struct Drawn<'a> {
    pub rng: &'a mut StdRng,
    pub state: &'a mut State,
    pub json: Value,
}

impl Drawn<'_> {
    /// Draws the layer, and gives what it makes of `x`.
    pub fn run(&mut self, x: &Rows, edges: &[Edge]) -> Rows {
        let channels = self.rng.random_range(1..40);
        self.json["out_channels"] = json!(channels);
        let mut out = match self.choice("type", &["gcn", "sage", "gat"]) {
            "gcn" => self.gcn(x, edges, channels),
            "sage" => self.sage(x, edges, channels),
            _ => self.gat(x, edges, channels),
        };
        // A sum over a hub would otherwise grow with each layer.
        self.json["activation"] = json!("tanh");
        out.iter_mut().flatten().for_each(|it| *it = it.tanh());
        out
    }

    fn choice(&mut self, key: &str, all: &[&'static str]) -> &'static str {
        let chosen = all[self.rng.random_range(0..all.len())];
        self.json[key] = json!(chosen);
        chosen
    }

    fn flag(&mut self, key: &str) -> bool {
        let flag = self.rng.random_bool(0.5);
        self.json[key] = json!(flag);
        flag
    }

    fn tensor(&mut self, key: &str, shape: &[usize]) -> Vec<f64> {
        let size = (shape[shape.len() - 1] as f32).sqrt().recip();
        let values = (0..shape.iter().product()).map(|_| self.rng.random_range(-size..size));
        let (name, values) = (self.json["name"].as_str().unwrap(), Vec::from_iter(values));
        let wide = values.iter().map(|&it| f64::from(it)).collect();
        self.state
            .insert(format!("{name}.{key}"), (shape.into(), values));
        wide
    }

    fn linear(&mut self, key: &str, x: &Rows, outputs: usize) -> Rows {
        let weights = self.tensor(&format!("{key}.weight"), &[outputs, x[0].len()]);
        let times = |row: &Vec<f64>| weights.chunks(row.len()).map(|it| dot(it, row)).collect();
        x.iter().map(times).collect()
    }

    fn add_bias(&mut self, key: &str, out: &mut Rows) {
        let bias = self.tensor(key, &[out[0].len()]);
        out.iter_mut().for_each(|row| add(row, &bias, 1.0));
    }

    fn add_linear(&mut self, key: &str, x: &Rows, out: &mut Rows) {
        let more = self.linear(key, x, out[0].len());
        (out.iter_mut().zip(more)).for_each(|(row, more)| add(row, &more, 1.0));
    }

    fn gcn(&mut self, x: &Rows, edges: &[Edge], channels: usize) -> Rows {
        let edges = looped(edges, x.len(), self.flag("add_self_loops"));
        let mut degrees = vec![0.0f64; x.len()];
        edges.iter().for_each(|edge| degrees[edge.1] += 1.0);
        let (sent, mut out) = (
            self.linear("lin", x, channels),
            vec![vec![0.0; channels]; x.len()],
        );
        for (source, target, _) in edges.into_iter().filter(|edge| degrees[edge.0] > 0.0) {
            let root = (degrees[source] * degrees[target]).sqrt();
            add(&mut out[target], &sent[source], root.recip());
        }
        if self.flag("bias") {
            self.add_bias("bias", &mut out);
        }
        out
    }

    fn sage(&mut self, x: &Rows, edges: &[Edge], channels: usize) -> Rows {
        let (mut sent, width) = (x.clone(), x[0].len());
        if self.flag("project") {
            sent = self.linear("lin", x, width);
            self.add_bias("lin.bias", &mut sent);
            sent.iter_mut().flatten().for_each(|it| *it = it.max(0.0));
        }
        let aggr = self.choice("aggr", &["mean", "max", "min"]);
        let gather = |target| {
            let sources = sources_of(edges, target);
            let column = |at: usize| {
                let numbers = sources.iter().map(|&source| sent[source][at]);
                let found = match aggr {
                    "max" => numbers.reduce(f64::max),
                    "min" => numbers.reduce(f64::min),
                    _ => Some(numbers.map(|it| it / sources.len() as f64).sum()),
                };
                found.unwrap_or(0.0)
            };
            (0..width).map(column).collect()
        };
        let mut out = self.linear("lin_l", &(0..x.len()).map(gather).collect(), channels);
        self.add_bias("lin_l.bias", &mut out);
        if self.flag("root_weight") {
            self.add_linear("lin_r", x, &mut out);
        }
        if channels > 2 && self.flag("normalize") {
            for row in &mut out {
                let length = dot(row, row).sqrt();
                row.iter_mut().for_each(|it| *it /= length);
            }
        }
        out
    }

    fn gat(&mut self, x: &Rows, edges: &[Edge], channels: usize) -> Rows {
        let (heads, concat) = (self.rng.random_range(1..5), self.flag("concat"));
        self.json["heads"] = json!(heads);
        let edges = looped(edges, x.len(), self.flag("add_self_loops"));
        // A layer that was made with a pair of input sizes has a matrix for each end.
        let sent = self.linear("lin_src", x, heads * channels);
        let asking = self.linear("lin_dst", x, heads * channels);
        let vectors = ["att_src", "att_dst"].map(|key| self.tensor(key, &[1, heads, channels]));
        let mut out = vec![vec![0.0; if concat { heads * channels } else { channels }]; x.len()];
        for (target, head) in (0..x.len() * heads).map(|at| (at / heads, at % heads)) {
            let slice = head * channels..(head + 1) * channels;
            let logit =
                |row: &[f64], end: usize| dot(&row[slice.clone()], &vectors[end][slice.clone()]);
            let weight = |source: usize| {
                let sum = logit(&sent[source], 0) + logit(&asking[target], 1);
                sum.max(0.2 * sum).exp()
            };
            let sources = sources_of(&edges, target);
            let total: f64 = sources.iter().map(|&it| weight(it)).sum();
            let (first, shares) = if concat { (slice.start, 1) } else { (0, heads) };
            for source in sources {
                let factor = weight(source) / total / shares as f64;
                add(
                    &mut out[target][first..],
                    &sent[source][slice.clone()],
                    factor,
                );
            }
        }
        if self.flag("residual") {
            self.add_linear("res", x, &mut out);
        }
        self.add_bias("bias", &mut out);
        out
    }
}

/// With exactly one self-loop at each point, if they are `wanted`.
fn looped(edges: &[Edge], points: usize, wanted: bool) -> Vec<Edge> {
    let kept = edges.iter().filter(|edge| !wanted || edge.0 != edge.1);
    let loops = (0..points).filter(|_| wanted).map(|it| (it, it, 1.0));
    kept.copied().chain(loops).collect()
}

fn sources_of(edges: &[Edge], target: usize) -> Vec<usize> {
    let own = edges.iter().filter(|edge| edge.1 == target);
    own.map(|edge| edge.0).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(row: &mut [f64], other: &[f64], factor: f64) {
    row.iter_mut()
        .zip(other)
        .for_each(|(a, b)| *a += factor * b);
}
