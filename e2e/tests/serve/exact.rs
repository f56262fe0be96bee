//! Answers equal brute force: for every metric, on one worker or many, on CPU or GPU.

use anyhow::{Result, ensure};
use sheaf_e2e::{
    client::{Client, Neighbour},
    metrics,
    model::{METRICS, Model, random_points, random_vectors},
    wait,
};
use sim_cards::{Card, Machine};

use crate::program::{DEADLINE, Sandbox, effort};

/// No multiple of any SIMD or tile width.
const DIMENSIONS: usize = 37;

/// Fills a collection for each metric, checks it, and gives some answers to compare with others.
async fn exercise(client: &Client) -> Result<Vec<Vec<Neighbour>>> {
    let rows = effort(400, 4_000);
    let mut answers = Vec::new();
    for metric in METRICS {
        client.create(metric, DIMENSIONS, metric).await?;
        let mut model = Model::new(metric);
        let mut queries = random_vectors(1, 5, DIMENSIONS);
        model.verify(client, metric, &queries, 10).await?;

        // More copies of one vector than a query returns, so that ids must break the tie.
        let mut copies = random_points(2, rows..rows + 20, DIMENSIONS);
        copies
            .iter_mut()
            .for_each(|copy| copy.vector.clone_from(&queries[0]));
        let first = random_points(3, 0..rows, DIMENSIONS);
        let overwritten = random_points(4, (0..rows).step_by(3), DIMENSIONS);
        for points in [&first, &copies, &overwritten] {
            client.upsert(metric, points).await?;
            model.upsert(points);
        }
        // These would each be their own best answer, were the old rows still to count.
        queries.extend([first[3].vector.clone(), first[7].vector.clone()]);
        let deleted: Vec<u64> = (0..rows).step_by(7).collect();
        client.delete(metric, &deleted).await?;
        model.delete(&deleted);
        model.verify(client, metric, &queries, 10).await?;

        // Until then, new rows are scanned by the CPU whatever the device.
        wait::until("the tails to be folded", DEADLINE, async || {
            let tails = metrics::values(
                &client.text("/metrics").await?,
                "sheaf_worker_tail_rows",
                &[],
            );
            ensure!(
                !tails.is_empty() && tails.iter().all(|&rows| rows == 0.0),
                "{tails:?}"
            );
            Ok(())
        })
        .await?;
        for k in [1, 10, 150, 10_000] {
            let queries = &queries[..if k > 10 { 1 } else { queries.len() }];
            model.verify(client, metric, queries, k).await?;
        }
        let tied = client.query(metric, &queries[0], 10).await?;
        assert!(tied.iter().map(|n| n.id).eq(rows..rows + 10), "{tied:?}");

        let by_id = client.query(metric, 1, 10).await?;
        model.delete(&[1]);
        model.check(&first[1].vector, 10, &by_id)?;
        answers.extend(client.query_batch(metric, &queries, 10).await?);
    }
    Ok(answers)
}

#[tokio::test]
async fn several_workers_answer_exactly_as_one_does() -> Result<()> {
    let mut answers = Vec::new();
    for workers in [1, 4] {
        let sandbox = Sandbox::new()?;
        let server = sandbox
            .serve(&format!("--device cpu --workers {workers}"))
            .await?;
        assert_eq!(server.workers.len(), workers);
        answers.push(exercise(&server.client).await?);
    }
    assert_eq!(answers[0], answers[1]);
    Ok(())
}

async fn on_simulated_cards(memory_gib: &[u64]) -> Result<()> {
    let mut sandbox = Sandbox::new()?;
    let cards = (0..)
        .zip(memory_gib)
        .map(|(serial, gib)| Card::new(serial, gib << 30));
    let cards: Vec<Card> = cards.collect();
    let machine = Machine::create(&sandbox.path("machine"), &cards)?;
    sandbox.environment.extend(machine.environment()?);
    let server = sandbox
        .serve(&format!("--device gpu --workers {}", cards.len()))
        .await?;

    let figure = |name| {
        server
            .workers
            .iter()
            .map(move |w| w[name].as_f64().unwrap())
    };
    let total_bytes: f64 = figure("usableBytes").sum();
    for (shards, bytes) in figure("shards").zip(figure("usableBytes")) {
        assert!(
            (shards - 256.0 * bytes / total_bytes).abs() < 1.0,
            "{:?}",
            server.workers
        );
    }
    exercise(&server.client).await?;
    let page = server.client.text("/metrics").await?;
    metrics::check(&page).await?;
    for (name, labels) in [
        ("sheaf_worker_scans_total", &[r#"device="gpu""#][..]),
        ("sheaf_worker_device_held_bytes", &[]),
    ] {
        let busy = metrics::values(&page, name, labels)
            .into_iter()
            .filter(|&n| n > 0.0);
        assert_eq!(busy.count(), cards.len(), "{name}");
    }
    for card in &cards {
        assert!(
            machine.memory(card)?.used_bytes > 0,
            "{} holds nothing",
            card.uuid
        );
    }
    Ok(())
}

#[tokio::test]
async fn one_gpu_answers_as_brute_force_does() -> Result<()> {
    on_simulated_cards(&[16]).await
}

#[tokio::test]
async fn unequal_gpus_hold_their_shares_and_answer_as_brute_force_does() -> Result<()> {
    on_simulated_cards(&[80, 24, 40]).await
}

#[tokio::test]
async fn replicas_get_a_card_each_until_there_are_too_few() -> Result<()> {
    for (replicas, usable_gib) in [(2, &[15, 15][..]), (3, &[7, 15, 7])] {
        let mut sandbox = Sandbox::new()?;
        let cards = [0, 1].map(|serial| Card::new(serial, 16 << 30));
        let machine = Machine::create(&sandbox.path("machine"), &cards)?;
        sandbox.environment.extend(machine.environment()?);
        let server = sandbox
            .serve(&format!("--device gpu --replicas {replicas}"))
            .await?;
        let figure = |name| {
            server
                .workers
                .iter()
                .map(move |w| w[name].as_u64().unwrap())
        };
        assert_eq!(
            Vec::from_iter(figure("usableBytes").map(|b| b >> 30)),
            usable_gib
        );
        assert!(figure("replica").eq(0..replicas) && figure("shards").all(|n| n == 256));
    }
    Ok(())
}

#[tokio::test]
async fn queries_that_are_batched_together_each_get_their_own_answer() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let client = &sandbox.serve("--device cpu --workers 3").await?.client;
    let mut models = Vec::new();
    for (seed, metric) in (0..).zip(METRICS) {
        let (points, mut model) = (random_points(seed, 0..200, DIMENSIONS), Model::new(metric));
        client.create(metric, DIMENSIONS, metric).await?;
        client.upsert(metric, &points).await?;
        model.upsert(&points);
        models.push(model);
    }
    let queries = random_vectors(9, 96, DIMENSIONS);
    let asks = queries.iter().enumerate().map(async |(at, query)| {
        let (which, k) = (at % METRICS.len(), 1 + at % 17);
        // A bad query must not fail those that it is batched with.
        if at % 11 == 0 {
            ensure!(client.query(METRICS[which], [1.0], k).await.is_err());
        }
        models[which].check(query, k, &client.query(METRICS[which], query, k).await?)
    });
    futures::future::try_join_all(asks).await.map(drop)
}
