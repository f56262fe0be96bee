//! Attention on three workers equals its definition in f64, on CPUs and on GPUs.

use std::fs;

use anyhow::{Result, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use sheaf_e2e::{
    client::{Client, Point, Refusal},
    metrics,
    model::{random_points, random_vectors},
};
use sim_cards::{Card, Machine};

use crate::program::Sandbox;

const ROWS: u64 = 300;
const HEADS: usize = 2;
/// No multiple of any SIMD or tile width.
const KEY_WIDTH: usize = 19;
const VALUE_WIDTH: usize = 5;
/// Enough for a card to take them.
const QUERIES: usize = 35;

#[derive(Deserialize)]
struct Attended {
    outputs: Vec<Vec<f64>>,
    log_sum_exp: Vec<Vec<f64>>,
}

async fn attend(client: &Client, body: Value) -> Result<Attended> {
    (client.call(Method::POST, "/collections/keys/attention", body)).await
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    let terms = a.iter().zip(b);
    terms.map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

/// The output of one query over `pairs` of a key and a value, and then its log-sum-exps.
fn definition(query: &[f32], scale: f64, pairs: &[(&Point, &Point)]) -> Vec<f64> {
    let (mut output, mut log_sum_exp) = (Vec::new(), Vec::new());
    let width = pairs[0].1.vector.len() / HEADS;
    for (head, query) in query.chunks(KEY_WIDTH).enumerate() {
        let logit = |(key, _): &(&Point, _)| scale * dot(query, &key.vector[head * KEY_WIDTH..]);
        let largest = pairs.iter().map(logit).fold(f64::MIN, f64::max);
        let weights = Vec::from_iter(pairs.iter().map(|pair| (logit(pair) - largest).exp()));
        let total: f64 = weights.iter().sum();
        log_sum_exp.push(largest + total.ln());
        output.extend((head * width..(head + 1) * width).map(|column| {
            let terms = weights.iter().zip(pairs);
            let terms = terms.map(|(weight, (_, value))| weight * f64::from(value.vector[column]));
            terms.sum::<f64>() / total
        }));
    }
    [output, log_sum_exp].concat()
}

async fn exercise(client: &Client) -> Result<()> {
    let keys = random_points(1, 0..ROWS, HEADS * KEY_WIDTH);
    let values = random_points(2, 0..ROWS, HEADS * VALUE_WIDTH);
    for (name, points) in [("keys", &keys), ("values", &values)] {
        client.create(name, points[0].vector.len(), "Dot").await?;
        client.upsert(name, points).await?;
    }
    let queries = random_vectors(3, QUERIES, HEADS * KEY_WIDTH);
    for (scale, named, rows, top) in [
        (None::<f64>, None, ROWS, None),
        (Some(2.0), Some("values"), ROWS, None),
        (Some(1e9), Some("values"), ROWS, None),
        (None, None, 1, None),
        (None, Some("values"), 100, Some(7)),
    ] {
        let filter = (rows < ROWS).then(|| json!({"must": {"has_id": Vec::from_iter(0..rows)}}));
        let body = json!({
            "queries": queries, "heads": HEADS, "scale": scale, "values": named,
            "filter": filter, "top": top,
        });
        let got = attend(client, body).await?;
        let scale = scale.unwrap_or(1.0 / (KEY_WIDTH as f64).sqrt());
        for (at, query) in queries.iter().enumerate() {
            let pairs = keys.iter().zip(named.map_or(&keys, |_| &values));
            let mut pairs = Vec::from_iter(pairs.take(rows as usize));
            pairs.sort_by(|a, b| dot(query, &b.0.vector).total_cmp(&dot(query, &a.0.vector)));
            pairs.truncate(top.unwrap_or(usize::MAX));
            let expected = definition(query, scale, &pairs);
            let got = [&got.outputs[at][..], &got.log_sum_exp[at]].concat();
            let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= 2e-5 + 1e-14 * b.abs();
            ensure!(
                got.len() == expected.len() && got.iter().zip(&expected).all(is_near),
                "at {scale}, with {named:?} and {top:?}: {got:?}, not {expected:?}"
            );
        }
    }

    client.delete("values", &[42]).await?;
    for (field, value, status, cause) in [
        ("values", json!("values"), 400, "point 42 has no value"),
        ("values", json!("absent"), 404, "absent"),
        ("heads", json!(3), 400, "3 heads do not divide the 38"),
        (
            "filter",
            json!({"must": {"has_id": [ROWS]}}),
            400,
            "no point passes",
        ),
    ] {
        let body = json!({"queries": queries[..1], field: value});
        Refusal::expect(attend(client, body).await, status, cause)?;
    }
    let page = client.text("/metrics").await?;
    for name in ["attended_points_total", "attention_seconds_count"] {
        let counts = metrics::values(&page, &format!("sheaf_worker_{name}"), &[]);
        ensure!(
            counts.len() == 3 && counts.iter().all(|&it| it > 0.0),
            "{name}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn three_cpu_workers_attend_as_the_definition_does() -> Result<()> {
    let sandbox = Sandbox::new()?;
    exercise(&sandbox.serve("--device cpu --workers 3").await?.client).await
}

#[tokio::test]
async fn three_gpus_attend_as_the_definition_does() -> Result<()> {
    let mut sandbox = Sandbox::new()?;
    let cards = [0, 1, 2].map(|serial| Card::new(serial, 16 << 30));
    let machine = Machine::create(&sandbox.path("machine"), &cards)?;
    sandbox.environment.extend(machine.environment()?);
    let journal = sandbox.path("machine").join("journal");
    fs::write(&journal, "")?;
    exercise(&sandbox.serve("--device gpu --workers 3").await?.client).await?;
    let launches = fs::read_to_string(journal)?;
    ensure!(
        launches.contains("launch attention_spans"),
        "no card attended"
    );
    Ok(())
}
