//! One member of a training. Its arithmetic has a thread, and its sums go over the ring.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::Duration,
};

use sheaf_collective::{Group, Sum};
use sheaf_core::{Error, ErrorKind, Result};
use sheaf_index::ivf::{self, Learnt, Recipe, Team};
use sheaf_store::blocking;

use crate::{
    Worker,
    background::{Reservation, in_pool},
    peers::TRAINING_TIMEOUT,
    read::ring_error,
};

/// How long a training waits for the thread of the one before, which ends at its next sum.
const TURN_WAIT: Duration = Duration::from_secs(5);

/// What the thread has to say.
enum Step {
    Sum(Vec<f32>),
    End(Result<Box<Learnt>>),
}

struct Member {
    rank: usize,
    size: usize,
    steps: Sender<Step>,
    sums: Receiver<Vec<f32>>,
}

impl Team for Member {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn sum(&mut self, values: &mut [f32]) -> Result<()> {
        let asked = self.steps.send(Step::Sum(values.to_vec())).ok();
        let sums = asked.and_then(|()| self.sums.recv().ok());
        let sums = sums.ok_or_else(|| Error::unavailable("the training has been given up"))?;
        values.copy_from_slice(&sums);
        Ok(())
    }
}

impl Worker {
    /// Trains with the rest of `group`, whose operations count up from `operation`.
    pub(crate) async fn train_in(
        &self,
        group: Group,
        mut operation: u64,
        recipe: Recipe,
        (sample, reserved): (Vec<f32>, Reservation),
    ) -> Result<Learnt> {
        let ((to_ring, mut steps), (to_thread, sums)) = (mpsc::channel(), mpsc::channel());
        let mut member = Member {
            rank: group.rank(),
            size: group.size(),
            steps: to_ring,
            sums,
        };
        let (device, training) = (self.hardware.device.clone(), self.models.training.clone());
        let busy = self.meter.chore();
        let work = move || {
            let train = || ivf::train(device.as_ref(), &mut member, recipe, &sample);
            let learnt = match training.try_lock_for(TURN_WAIT) {
                Some(_turn) => in_pool(train),
                None => Err(Error::new(ErrorKind::Busy, "it is in another training")),
            };
            drop((sample, reserved, busy));
            // Nobody listens if the training has been given up.
            let _ = member.steps.send(Step::End(learnt.map(Box::new)));
        };
        let spawned = thread::Builder::new().name("training".into()).spawn(work);
        spawned.map_err(|why| Error::internal(format!("cannot start a thread: {why}")))?;
        let ended = || Error::internal("the thread of the training has ended");
        loop {
            // A runtime of one thread waits in place, so there a training takes no time, and repeats.
            let step;
            (step, steps) = blocking(move || Ok((steps.recv(), steps))).await?;
            let mut values = match step.map_err(|_| ended())? {
                Step::Sum(values) => values,
                Step::End(learnt) => return learnt.map(|learnt| *learnt),
            };
            if group.size() > 1 && !values.is_empty() {
                let sum = group.operation(operation).timeout(TRAINING_TIMEOUT);
                sum.allreduce(&mut values, Sum).await.map_err(ring_error)?;
                operation = operation.wrapping_add(1);
            }
            to_thread.send(values).map_err(|_| ended())?;
        }
    }
}
