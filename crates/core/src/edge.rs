//! Edges between points, and the bytes in which they travel.

use uuid::Uuid;

use crate::{Error, PointId, Result};

/// An edge of a graph over points. Messages flow from its source to its target, so in a neighbour
/// graph the target is the point, and the source is one of its neighbours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    /// Where it starts.
    pub source: PointId,
    /// Where it ends.
    pub target: PointId,
    /// The score of one against the other; NaN if it has none.
    pub score: f32,
}

impl Edge {
    /// The most that [`Edge::pack`] appends.
    pub const MAX_PACKED_BYTES: usize = 2 * 17 + 4;

    /// Appends its source and target as [`PointId::pack`] does, and then its score, little-endian.
    pub fn pack(&self, out: &mut Vec<u8>) {
        self.source.pack(out);
        self.target.pack(out);
        out.extend_from_slice(&self.score.to_le_bytes());
    }

    /// Takes one from the front of `bytes`. If they end before it does, they stay as they are.
    pub fn unpack(bytes: &mut &[u8]) -> Result<Option<Self>> {
        let mut rest = *bytes;
        let Some(source) = PointId::unpack(&mut rest)? else {
            return Ok(None);
        };
        let (Some(target), Some((score, rest))) =
            (PointId::unpack(&mut rest)?, rest.split_first_chunk())
        else {
            return Ok(None);
        };
        *bytes = rest;
        Ok(Some(Self {
            source,
            target,
            score: f32::from_le_bytes(*score),
        }))
    }

    /// Takes all that are whole from the front of `bytes`.
    pub fn unpack_all(bytes: &mut &[u8]) -> Result<Vec<Self>> {
        std::iter::from_fn(|| Self::unpack(bytes).transpose()).collect()
    }
}

impl PointId {
    /// Appends the byte 8 and a little-endian integer, or the byte 16 and a UUID.
    pub fn pack(self, out: &mut Vec<u8>) {
        match self {
            Self::Integer(n) => {
                out.push(8);
                out.extend_from_slice(&n.to_le_bytes());
            }
            Self::Uuid(uuid) => {
                out.push(16);
                out.extend_from_slice(uuid.as_bytes());
            }
        }
    }

    /// Takes one from the front of `bytes`. If they end before it does, they stay as they are.
    pub fn unpack(bytes: &mut &[u8]) -> Result<Option<Self>> {
        let taken = match bytes.split_first() {
            None => None,
            Some((8, rest)) => (rest.split_first_chunk())
                .map(|(id, rest)| (Self::Integer(u64::from_le_bytes(*id)), rest)),
            Some((16, rest)) => (rest.split_first_chunk())
                .map(|(id, rest)| (Self::Uuid(Uuid::from_bytes(*id)), rest)),
            Some((other, _)) => {
                let message = format!("a packed id starts with 8 or 16, not {other}");
                return Err(Error::invalid(message));
            }
        };
        Ok(taken.map(|(id, rest)| {
            *bytes = rest;
            id
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_survive_packing_wherever_the_bytes_are_cut() {
        let ids = [PointId::Integer(u64::MAX), PointId::Uuid(Uuid::max())];
        let edge = |at: usize| Edge {
            source: ids[at % 2],
            target: ids[at / 2],
            score: at as f32,
        };
        let (edges, mut bytes) = (Vec::from_iter((0..4).map(edge)), Vec::new());
        edges.iter().for_each(|edge| edge.pack(&mut bytes));
        for cut in 0..=bytes.len() {
            let mut front = &bytes[..cut];
            let mut found = Edge::unpack_all(&mut front).unwrap();
            assert!(front.len() < Edge::MAX_PACKED_BYTES);
            found.extend(Edge::unpack_all(&mut &bytes[cut - front.len()..]).unwrap());
            assert_eq!(found, edges);
        }
        assert!(Edge::unpack(&mut &b"1,2\n"[..]).is_err());
    }
}
