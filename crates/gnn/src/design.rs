//! The model file: which layers there are, and their options.

use serde::Deserialize;
use serde_json::Value;
use sheaf_core::{
    Error, Result,
    limits::{MAX_DIMENSIONS, MAX_LAYERS, MAX_MODEL_FILE_BYTES, at_most},
};

use crate::{
    activation::Activation,
    layers::{gat, gcn, plain, sage},
    members::Members,
};

/// A model file, as far as it can be read without the vectors.
#[derive(Clone, Debug)]
pub struct ModelFile {
    /// All of it.
    pub json: Value,
    /// The path of its safetensors file, from its own folder.
    pub weights: String,
}

impl ModelFile {
    /// Reads the text of a model file.
    pub fn parse(text: &[u8]) -> Result<Self> {
        if text.len() > MAX_MODEL_FILE_BYTES {
            return Err(Error::invalid(format!(
                "it has more than {MAX_MODEL_FILE_BYTES} bytes; weights go in a file of their own"
            )));
        }
        // Editors on Windows put a byte order mark first.
        let json = serde_json::from_slice(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text));
        let json = json.map_err(|why| Error::invalid(format!("it is not JSON: {why}")))?;
        let weights = Members::of(&json)?.required("weights")?;
        Ok(Self { json, weights })
    }
}

/// A network's layers, fitted to vectors of one length.
#[derive(Clone, Debug)]
pub struct Design {
    pub(crate) layers: Vec<Plan>,
    /// Modules of the state dict that are not run.
    pub(crate) ignored: Vec<String>,
}

/// A layer without its weights.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    /// Its module in the state dict; empty if that is the layer's own.
    pub name: String,
    pub options: Options,
    pub activation: Activation,
    pub inputs: usize,
    pub outputs: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Options {
    Gcn(gcn::Options),
    Sage(sage::Options),
    Gat(gat::Options),
    Linear(plain::LinearOptions),
    BatchNorm(plain::NormOptions),
}

/// The names of the classes will do too.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Type {
    #[serde(alias = "GCNConv")]
    Gcn,
    #[serde(alias = "SAGEConv")]
    Sage,
    #[serde(alias = "GATConv")]
    Gat,
    #[serde(alias = "Linear")]
    Linear,
    #[serde(alias = "BatchNorm", alias = "BatchNorm1d")]
    BatchNorm,
}

impl Design {
    /// Reads a model file's JSON, for vectors of so many `dimensions`.
    pub fn new(json: &Value, dimensions: usize) -> Result<Self> {
        Self::read(json, dimensions).map_err(|error| error.context("the model"))
    }

    fn read(json: &Value, mut inputs: usize) -> Result<Self> {
        at_most("bytes", json.to_string().len(), MAX_MODEL_FILE_BYTES)?;
        let mut members = Members::of(json)?;
        members.optional::<String>("weights")?;
        let listed: Vec<Value> = members.required("layers")?;
        let ignored = members.or("ignore", Vec::new())?;
        members.finish()?;
        at_most("layers", listed.len(), MAX_LAYERS)?;
        if listed.is_empty() {
            return Err(Error::invalid("it has no layers"));
        }
        let mut layers = Vec::new();
        for (at, layer) in listed.iter().enumerate() {
            let name = layer["name"].as_str().unwrap_or_default();
            let plan = Plan::read(layer, inputs).map_err(|error| error.context(label(at, name)))?;
            inputs = plan.outputs;
            layers.push(plan);
        }
        Ok(Self { layers, ignored })
    }

    /// The length of the vectors that it gives.
    pub fn outputs(&self) -> usize {
        self.layers.last().map_or(0, |last| last.outputs)
    }

    /// Whether a layer weighs edges by their scores.
    pub fn weighs_edges(&self) -> bool {
        let weighs = |plan: &Plan| matches!(plan.options, Options::Gcn(it) if it.edge_weight);
        self.layers.iter().any(weighs)
    }

    /// Layers of one name share their weights, but each keeps a copy. This is the most copies.
    pub(crate) fn most_copies(&self) -> usize {
        let copies = |plan: &Plan| self.layers.iter().filter(|it| it.name == plan.name).count();
        self.layers.iter().map(copies).max().unwrap_or(1)
    }
}

impl Plan {
    fn read(json: &Value, inputs: usize) -> Result<Self> {
        let members = &mut Members::of(json)?;
        let (kind, name) = (members.required("type")?, members.required("name")?);
        let activation = members.or("activation", Activation::None)?;
        // PyTorch Geometric takes -1 for "as many as come".
        let stated: i64 = members.or("in_channels", -1)?;
        if stated != -1 && stated != inputs as i64 {
            let message = format!("`in_channels` is {stated}, and its input has {inputs}");
            return Err(Error::invalid(message));
        }
        let mut outputs = match kind {
            Type::BatchNorm => inputs,
            _ => members.count("out_channels", None)?,
        };
        let options = match kind {
            Type::Gcn => Options::Gcn(gcn::Options::read(members)?),
            Type::Sage => Options::Sage(sage::Options::read(members)?),
            Type::Gat => Options::Gat(gat::Options::read(members, outputs)?),
            Type::Linear => Options::Linear(plain::LinearOptions::read(members)?),
            Type::BatchNorm => Options::BatchNorm(plain::NormOptions::read(members)?),
        };
        members.finish()?;
        if let Options::Gat(gat) = options {
            at_most("channels of all heads", gat.width(), MAX_DIMENSIONS)?;
            outputs = gat.outputs();
        }
        Ok(Self {
            name,
            options,
            activation,
            inputs,
            outputs,
        })
    }
}

/// What a message calls the layer at this place.
pub(crate) fn label(at: usize, name: &str) -> String {
    match name {
        "" => format!("layer {}", at + 1),
        _ => format!("layer {} (`{name}`)", at + 1),
    }
}
