//! Load balancing under a barrier, where a step ends when its slowest worker does.
//!
//! A [`Policy`] sees a [`Round`], which is workers and waiting requests, and places the requests.
//! It does not know who asks. [`simulate`] asks once in every step of a modelled cluster, and
//! [`replay`] does so for requests that arrive over time. [`exact`] tells how far each answer is
//! from the best. Nothing here reads a clock or a file.
//!
//! The model and BF-IO are from Chen, Bu, Song, Lu, Ye and Zhou, "A Universal Load Balancing
//! Principle and Its Application to Large Language Model Serving" (arXiv 2601.17855).

mod engine;
pub mod exact;
pub mod live;
mod metrics;
mod model;
mod outlook;
pub mod policies;
mod random;
mod replay;
mod round;
pub mod workloads;

pub use engine::{Error, simulate};
pub use metrics::{Report, Step, Window};
pub use model::{Model, Noise};
pub use outlook::Horizon;
pub use replay::{Delay, ReplayError, Timing, replay};
pub use round::{Placement, Policy, Request, Round, Worker};
