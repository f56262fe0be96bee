//! Ids, vectors and points as bytes.

use bytes::Bytes;
use sheaf_core::{Error, Point, PointId, Points, Result, VectorSpec};

use crate::v1::{FoundPoint, Upsert};

/// Numbers as little-endian f32.
pub fn encode_floats(values: &[f32]) -> Bytes {
    let bytes: Vec<u8> = values.iter().flat_map(|x| x.to_le_bytes()).collect();
    bytes.into()
}

/// The inverse of [`encode_floats`].
pub fn decode_floats(bytes: &[u8]) -> Result<Vec<f32>> {
    match bytes.as_chunks() {
        (numbers, []) => Ok(numbers.iter().map(|x| f32::from_le_bytes(*x)).collect()),
        _ => Err(Error::invalid("a vector ends in the middle of a number")),
    }
}

/// Ids as 8 or 16 bytes each.
pub fn encode_ids(ids: &[PointId]) -> Vec<Bytes> {
    ids.iter().map(|id| id.to_bytes().into()).collect()
}

/// One id of [`encode_ids`].
pub fn decode_id(bytes: &[u8]) -> Result<PointId> {
    PointId::from_bytes(bytes).ok_or_else(|| Error::invalid("an id has neither 8 nor 16 bytes"))
}

/// The inverse of [`encode_ids`].
pub fn decode_ids(ids: &[Bytes]) -> Result<Vec<PointId>> {
    ids.iter().map(|id| decode_id(id)).collect()
}

impl Upsert {
    /// The write of `points` to `collection`.
    pub fn new(collection: &str, points: &Points) -> Self {
        Self {
            collection: collection.to_owned(),
            ids: encode_ids(points.ids()),
            vectors: encode_floats(points.vectors()),
            payloads: points.payloads().to_vec(),
        }
    }

    /// Its points whose ids pass `keep`, checked against `spec`.
    pub fn points(&self, spec: &VectorSpec, keep: impl Fn(PointId) -> bool) -> Result<Points> {
        let mut points = Points::default();
        for (id, vector, payload) in self.rows()? {
            let id = decode_id(id)?;
            if keep(id) {
                points.push(spec, id, &decode_floats(vector)?, payload.clone())?;
            }
        }
        Ok(points)
    }

    /// The same write, less the points whose ids do not pass `keep`.
    pub fn part(&self, keep: impl Fn(PointId) -> bool) -> Result<Self> {
        let (mut ids, mut vectors, mut payloads) = (Vec::new(), Vec::new(), Vec::new());
        for (id, vector, payload) in self.rows()? {
            if keep(decode_id(id)?) {
                ids.push(id.clone());
                vectors.extend_from_slice(vector);
                payloads.push(payload.clone());
            }
        }
        Ok(Self {
            collection: self.collection.clone(),
            ids,
            vectors: vectors.into(),
            payloads,
        })
    }

    /// Each point's id, vector and payload, as they are encoded.
    pub fn rows(&self) -> Result<impl Iterator<Item = (&Bytes, &[u8], &Bytes)>> {
        let row_bytes = (self.vectors.len() / self.ids.len().max(1)).max(1);
        if self.vectors.len() != row_bytes * self.ids.len() || self.payloads.len() != self.ids.len()
        {
            return Err(Error::invalid("ids, vectors and payloads differ in number"));
        }
        let columns = self.ids.iter().zip(self.vectors.chunks_exact(row_bytes));
        Ok(columns
            .zip(&self.payloads)
            .map(|((id, vector), payload)| (id, vector, payload)))
    }
}

impl From<Point> for FoundPoint {
    fn from(point: Point) -> Self {
        Self {
            id: point.id.to_bytes().into(),
            vector: point.vector.as_deref().map(encode_floats),
            payload: point.payload,
            distances: Vec::new(),
        }
    }
}

impl TryFrom<FoundPoint> for Point {
    type Error = Error;

    fn try_from(point: FoundPoint) -> Result<Self> {
        Ok(Self {
            id: decode_id(&point.id)?,
            vector: point.vector.as_deref().map(decode_floats).transpose()?,
            payload: point.payload,
        })
    }
}

#[cfg(test)]
mod tests {
    use sheaf_core::Metric;

    use super::*;

    const SPEC: VectorSpec = VectorSpec {
        dimensions: 2,
        metric: Metric::Dot,
    };

    fn points(ids: &[u64]) -> Points {
        let mut points = Points::default();
        for &id in ids {
            let payload = format!(r#"{{"n":{id}}}"#).into();
            points
                .push(&SPEC, PointId::Integer(id), &[id as f32, 0.5], payload)
                .unwrap();
        }
        points
    }

    #[test]
    fn a_part_of_a_write_keeps_each_vector_and_payload_with_its_id() {
        let write = Upsert::new("docs", &points(&[1, 2, 3]));
        let part = write.part(|id| id != PointId::Integer(2)).unwrap();
        assert_eq!(part.points(&SPEC, |_| true).unwrap(), points(&[1, 3]));
        let nothing = write.part(|_| false).unwrap();
        assert!(nothing.points(&SPEC, |_| true).unwrap().is_empty());
    }

    #[test]
    fn columns_that_disagree_are_refused() {
        let write = Upsert::new("docs", &points(&[1, 2]));
        for vectors in [0, 1, 8, 15] {
            let vectors = write.vectors.slice(..vectors);
            assert!(
                Upsert {
                    vectors,
                    ..write.clone()
                }
                .points(&SPEC, |_| true)
                .is_err()
            );
        }
        assert!(
            Upsert {
                payloads: Vec::new(),
                ..write
            }
            .points(&SPEC, |_| true)
            .is_err()
        );
    }
}
