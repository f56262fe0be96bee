//! Points that say which write made them, in their vector, their payload and their score.

use bytes::Bytes;
use sheaf_core::{Metric, Point, PointId, Points, VectorSpec};

/// A write of points, by its number, from 1.
pub type WriteId = u32;

/// No run uses more ids than this.
pub const MAX_IDS: u8 = 64;
/// A delete also names the id that is this plus its own number, by which it is known in the log.
const DELETE_TAG: u64 = 1 << 32;

/// The id of a number under [`MAX_IDS`]. One in four is a UUID.
pub fn id(number: u8) -> PointId {
    match number % 4 {
        3 => PointId::from_bytes(&u128::from(number).to_be_bytes()).unwrap(),
        _ => PointId::Integer(number.into()),
    }
}

fn number(id: PointId) -> u8 {
    *id.to_bytes().last().unwrap()
}

pub fn spec(dimensions: usize) -> VectorSpec {
    VectorSpec::new(dimensions, Metric::Euclid).unwrap()
}

/// What every query asks for. Older writes are nearer to it.
pub fn origin(dimensions: usize) -> Vec<f32> {
    let mut origin = vec![1.0; dimensions];
    origin[0] = 0.0;
    origin
}

/// How far from the origin `write` puts `id`. No two are equal.
pub fn distance(write: WriteId, id: PointId) -> u32 {
    write * u32::from(MAX_IDS) + u32::from(number(id))
}

/// The write that put `id` at `distance`.
pub fn write_at(distance: f32, id: PointId) -> Result<WriteId, String> {
    let write = distance.round() as u32 / u32::from(MAX_IDS);
    match (self::distance(write, id) as f32 - distance).abs() < 0.1 {
        true => Ok(write),
        false => Err(format!("no write put point {id} at {distance}")),
    }
}

pub fn point(write: WriteId, id: PointId, dimensions: usize) -> Point {
    let mut vector = origin(dimensions);
    vector[0] = distance(write, id) as f32;
    let padding = "x".repeat(distance(write, id) as usize % 23);
    let payload = format!(r#"{{"write":{write},"id":"{id}","padding":"{padding}"}}"#);
    Point {
        id,
        vector: Some(vector),
        payload: Some(Bytes::from(payload)),
    }
}

/// The batch of `write`. Where an id repeats, its earlier points are of write 0, and must lose.
pub fn batch(write: WriteId, ids: &[PointId], dimensions: usize) -> Points {
    let mut points = Points::default();
    for (at, &id) in ids.iter().enumerate() {
        let write = if ids[at + 1..].contains(&id) {
            0
        } else {
            write
        };
        let Point {
            vector, payload, ..
        } = point(write, id, dimensions);
        let pushed = points.push(&spec(dimensions), id, &vector.unwrap(), payload.unwrap());
        pushed.unwrap();
    }
    points
}

/// The write whose payloads lie in `bytes`, whatever surrounds them.
pub fn write_in(bytes: &[u8]) -> Option<WriteId> {
    let text = String::from_utf8_lossy(bytes);
    let payloads = text.split(r#"{"write":"#).skip(1);
    let writes = payloads.filter_map(|rest| rest.split_once(',')?.0.parse().ok());
    writes.max()
}

pub fn delete_tag(write: WriteId) -> PointId {
    PointId::Integer(DELETE_TAG + u64::from(write))
}

pub fn tagged_write(id: PointId) -> Option<WriteId> {
    match id {
        PointId::Integer(id) => Some(id.checked_sub(DELETE_TAG)? as WriteId),
        PointId::Uuid(_) => None,
    }
}
