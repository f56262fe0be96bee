//! Graph networks: the model file, and a forward pass over one worker's rows.
//!
//! A [`Design`] is what the model file says, and a [`Model`] is a design with its weights. Each worker
//! has the [`Graph`] of the edges that end in its own rows, and takes a [`Pass`] through the layers.
//! Moving rows between workers is left to the caller. Layers compute what those of PyTorch Geometric
//! do in evaluation mode; `docs/gnn.md` lists them.

mod activation;
mod design;
mod graph;
mod layers;
mod members;
mod model;
mod pass;
mod processor;
mod weights;

pub use design::{Design, ModelFile};
pub use graph::{Graph, Link};
pub use model::Model;
pub use pass::Pass;
pub use processor::Processor;
