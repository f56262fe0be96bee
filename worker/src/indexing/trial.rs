//! Timing kinds of index on this worker's device, with samples of its own rows.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use sheaf_core::{
    Codes, Error, ErrorKind, PointId, Result, VectorSpec, check_recall, memory::Footprint,
};
use sheaf_index::{
    Collection, Options, hnsw,
    ivf::{self, Alone, Model, Recipe},
};
use sheaf_proto::v1::{Timing, Timings, Trial};
use sheaf_store::blocking;

use crate::{
    Worker,
    background::{Need, Reservation},
};

/// The rows of a sample at least, since fewer get no index.
const MIN_ROWS: usize = match hnsw::MIN_ROWS > ivf::MIN_ROWS {
    true => hnsw::MIN_ROWS,
    false => ivf::MIN_ROWS,
};
/// The larger sample has so many times the rows of the smaller.
const STEP: usize = 4;
/// Its rows at most, and its numbers, as long as that leaves enough for the smaller.
const MAX_ROWS: usize = 32_768;
const MAX_NUMBERS: usize = 16 << 20;
/// Copies of its vectors that are in RAM at once: as drawn, as loaded, and in a model's space.
const COPIES: u64 = 3;
/// A trial takes at most one part in so many of what is free, since writes go on.
const FREE_SHARE: u64 = 2;
/// Rows that are held out as queries.
const QUERIES: usize = 192;
/// The kinds take turns after so many, so that other work slows them alike.
const TURN_QUERIES: usize = 16;
const K: usize = 10;

impl Worker {
    /// It goes step by step, so that it ends soon after its caller has gone.
    pub(crate) async fn hold_trial(self: &Arc<Self>, trial: Trial) -> Result<Timings> {
        check_recall(trial.recall)?;
        let kinds = trial.codes.iter().map(|codes| codes.parse());
        let kinds: Vec<Codes> = kinds.collect::<Result<_>>()?;
        let turn = self.models.trial.clone().lock_owned().await;
        let body = self.view().bodies.get(&trial.collection).cloned();
        let body = body.ok_or_else(|| Error::unavailable("it does not have the collection"))?;
        let (spec, (most, reserved)) = (body.spec(), self.trial_rows(body.spec(), &kinds)?);
        let turn = Arc::new((turn, reserved));
        let drawn = self.in_background(move || Ok(body.sample(QUERIES + most, trial.collection)));
        let drawn = Arc::new(drawn.await?);
        let rows = (drawn.len() / spec.dimensions).saturating_sub(QUERIES);
        if rows < MIN_ROWS {
            return Err(Error::unavailable("it has too few rows for a sample"));
        }

        let mut samples = Vec::new();
        for rows in [rows / STEP, rows].into_iter().filter(|&it| it >= MIN_ROWS) {
            let sample = Sample {
                worker: self.clone(),
                _turn: turn.clone(),
                spec,
                drawn: drawn.clone(),
                rows,
            };
            let loaded = Arc::new(sample.step(Sample::load).await?);
            let mut bodies = Vec::new();
            for &codes in &kinds {
                let loaded = loaded.clone();
                bodies.push(sample.step(move |it| it.build(&loaded, codes)).await?);
            }
            // They are timed as queries run, without pauses.
            let seconds = blocking(move || sample.time(&bodies, trial.recall));
            samples.push(Timing {
                rows: rows as u64,
                seconds: seconds.await?,
            });
        }
        self.metrics.trials.inc();
        Ok(Timings { samples })
    }

    /// The rows of a sample that can have all of `kinds` at once, and the memory for them.
    fn trial_rows(&self, spec: VectorSpec, kinds: &[Codes]) -> Result<(usize, Reservation)> {
        let (row, room) = (Footprint::of(1, spec.dimensions, 0), self.room());
        let code_bytes: u64 = kinds.iter().map(|it| it.row_bytes(spec.dimensions)).sum();
        // A GPU's codes are made in RAM too.
        let ram_bytes = code_bytes + row.id_bytes + COPIES * row.disk_bytes;
        let bounds = [
            (room.gpu_bytes, code_bytes),
            (room.ram_bytes, ram_bytes),
            (room.disk_bytes, row.disk_bytes),
        ];
        let bounds = bounds.map(|(free, bytes)| Some(free? / FREE_SHARE / bytes.max(1)));
        let wanted = (MAX_NUMBERS / spec.dimensions).clamp(STEP * MIN_ROWS, MAX_ROWS);
        let rows = bounds.into_iter().flatten().fold(wanted as u64, u64::min) as usize;
        if rows < MIN_ROWS {
            let message = "it has too little free memory or disk for a sample";
            return Err(Error::new(ErrorKind::Full, message));
        }
        let reserved = self.reserve(Need {
            device_bytes: rows as u64 * code_bytes * u64::from(room.on_gpu),
            ram_bytes: rows as u64 * ram_bytes,
        });
        Ok((rows, reserved?))
    }
}

#[derive(Clone)]
struct Sample {
    worker: Arc<Worker>,
    /// A step may outlast a caller that gave up, and the next trial waits for it.
    _turn: Arc<(tokio::sync::OwnedMutexGuard<()>, Reservation)>,
    spec: VectorSpec,
    /// The queries, and then at least `rows` vectors.
    drawn: Arc<Vec<f32>>,
    rows: usize,
}

impl Sample {
    async fn step<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let sample = self.clone();
        self.worker.in_background(move || work(&sample)).await
    }

    /// The queries, and the rows.
    fn vectors(&self) -> (&[f32], &[f32]) {
        let dimensions = self.spec.dimensions;
        self.drawn[..(QUERIES + self.rows) * dimensions].split_at(QUERIES * dimensions)
    }

    fn empty(&self) -> Result<Collection> {
        let options = Options {
            cache_dir: self.worker.config.cache_dir.clone(),
            max_part_bytes: u64::MAX,
        };
        Collection::new(self.spec, self.worker.hardware.device.clone(), options)
    }

    /// Its rows as one piece of a tail, whose file all kinds share.
    fn load(&self) -> Result<Collection> {
        let vectors = self.vectors().1.chunks(self.spec.dimensions);
        let rows = (0..).zip(vectors).map(|(id, vector)| {
            let vector = Bytes::copy_from_slice(bytemuck::cast_slice(vector));
            (PointId::Integer(id), vector, Bytes::new())
        });
        let loaded = self.empty()?;
        loaded.load(&Vec::from_iter(rows)).map(|()| loaded)
    }

    fn build(&self, loaded: &Collection, codes: Codes) -> Result<Collection> {
        let body = self.empty()?.joined(loaded);
        match codes {
            Codes::Flat => {}
            Codes::Hnsw(wiring) => body.follow_graphs(wiring)?,
            Codes::Ivf(quantization) => {
                let recipe = Recipe::new(self.spec, quantization, self.rows);
                let numbers = recipe.sample_rows().min(self.rows) * self.spec.dimensions;
                let device = self.worker.hardware.device.as_ref();
                let learnt = ivf::train(device, &mut Alone, recipe, &self.vectors().1[..numbers])?;
                body.follow(Some(Arc::new(Model::new(device, &learnt)?)))?;
            }
        }
        body.fold().map(|_| body)
    }

    /// The median time of one query, for each of `bodies`.
    fn time(&self, bodies: &[Collection], recall: f32) -> Result<Vec<f64>> {
        let (clock, dimensions) = (self.worker.clock, self.spec.dimensions);
        let mut times = vec![Vec::new(); bodies.len()];
        for queries in self.vectors().0.chunks(TURN_QUERIES * dimensions) {
            for (body, times) in bodies.iter().zip(&mut times) {
                for query in queries.chunks(dimensions) {
                    let start = clock.now();
                    body.search_for(query, K, recall)?;
                    times.push(clock.now() - start);
                }
            }
        }
        let median = |mut times: Vec<Duration>| *times.select_nth_unstable(QUERIES / 2).1;
        Ok(times
            .into_iter()
            .map(|it| median(it).as_secs_f64())
            .collect())
    }
}
