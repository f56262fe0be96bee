//! Reading a JSON object of the model file, so that every fault names its key.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sheaf_core::{Error, Result, limits::MAX_DIMENSIONS};

/// The members of an object, and the keys that have been asked for.
pub(crate) struct Members<'a> {
    all: &'a Map<String, Value>,
    known: Vec<&'static str>,
}

impl<'a> Members<'a> {
    pub fn of(value: &'a Value) -> Result<Self> {
        let all = value.as_object();
        let all = all.ok_or_else(|| Error::invalid("it is not a JSON object"))?;
        let known = Vec::new();
        Ok(Self { all, known })
    }

    /// A null counts as absent, as Python's `None` does.
    pub fn optional<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.known.push(key);
        let value = self.all.get(key).filter(|value| !value.is_null());
        let read = value.map(T::deserialize).transpose();
        read.map_err(|why| Error::invalid(format!("`{key}`: {why}")))
    }

    pub fn or<T: DeserializeOwned>(&mut self, key: &'static str, default: T) -> Result<T> {
        Ok(self.optional(key)?.unwrap_or(default))
    }

    pub fn required<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<T> {
        let missing = || Error::invalid(format!("`{key}` is missing"));
        self.optional(key)?.ok_or_else(missing)
    }

    /// A number of channels or heads. It is required unless it has a `default`.
    pub fn count(&mut self, key: &'static str, default: Option<usize>) -> Result<usize> {
        let count = match default {
            Some(default) => self.or(key, default)?,
            None => self.required(key)?,
        };
        if !(1..=MAX_DIMENSIONS).contains(&count) {
            let message = format!("`{key}` must be 1 to {MAX_DIMENSIONS}, not {count}");
            return Err(Error::invalid(message));
        }
        Ok(count)
    }

    pub fn number(&mut self, key: &'static str, default: f32) -> Result<f32> {
        let number = self.or(key, default)?;
        let huge = || Error::invalid(format!("`{key}` is not a finite 32-bit number"));
        number.is_finite().then_some(number).ok_or_else(huge)
    }

    /// Refuses any key that was not asked for.
    pub fn finish(&self) -> Result<()> {
        let mut keys = self.all.keys();
        match keys.find(|key| !self.known.contains(&key.as_str())) {
            None => Ok(()),
            Some(key) => Err(Error::invalid(format!(
                "unknown option `{key}`: expected one of {}",
                self.known.join(", ")
            ))),
        }
    }
}
