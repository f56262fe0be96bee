//! Edges in a NumPy matrix of integers.

use std::{io::Cursor, sync::Arc};

use sheaf_core::{Edge, PointId};

use super::{BATCH_EDGES, Edges};
use crate::{Options, Ranges, error::Fault, input::Body, npy::Header};

pub fn edges(mut body: Body) -> Result<Edges, Fault> {
    let mut head = Cursor::new(body.peek(Header::MAX_BYTES as u64)?);
    let header = Header::read(&mut head, None)?;
    let (file, Header { rows, columns, .. }) = (body.into_ranges(&Options::default())?, header);
    // Two edges are an `edge_index`, as every file that Sheaf writes is.
    let (count, in_pairs) = match (rows, columns) {
        (2, count) => (count, header.by_column),
        (count, 2) => (count, !header.by_column),
        _ => {
            let shape = format!("({rows}, {columns})");
            return Err(format!("the shape is {shape}, not (2, edges) or (edges, 2)").into());
        }
    };
    let start = head.position();
    let needed = 2 * count as u128 * header.element.bytes as u128;
    let held = file.size_bytes().saturating_sub(start);
    if needed != u128::from(held) {
        return Err(Fault::from(format!(
            "the shape ({rows}, {columns}) needs {needed} bytes of data, but the file has {held}"
        )));
    }
    let matrix = Matrix {
        file,
        header,
        start,
    };
    let batch = move |first: usize| {
        let length = BATCH_EDGES.min(count - first);
        let (sources, targets): (Vec<_>, Vec<_>) = if in_pairs {
            let ids = matrix.ids(2 * first, 2 * length)?;
            ids.chunks_exact(2).map(|pair| (pair[0], pair[1])).unzip()
        } else {
            (
                matrix.ids(first, length)?,
                matrix.ids(count + first, length)?,
            )
        };
        let edge = |(source, target)| {
            let score = f32::NAN;
            Ok(Edge {
                source,
                target,
                score,
            })
        };
        Ok(Vec::from_iter(sources.into_iter().zip(targets).map(edge)))
    };
    let batches = (0..count).step_by(BATCH_EDGES).map(batch);
    let edges = batches.flat_map(|it: Result<_, Fault>| it.unwrap_or_else(|why| vec![Err(why)]));
    Ok(Box::new(edges))
}

struct Matrix {
    file: Arc<dyn Ranges>,
    header: Header,
    start: u64,
}

impl Matrix {
    /// So many numbers, from the one at `first` in the file.
    fn ids(&self, first: usize, count: usize) -> Result<Vec<PointId>, Fault> {
        let element = self.header.element;
        let start = self.start + (first * element.bytes) as u64;
        let mut raw = vec![0; count * element.bytes];
        self.file.read_at(start, &mut raw)?;
        let ids = element.to_unsigned(&raw)?;
        Ok(ids.into_iter().map(PointId::Integer).collect())
    }
}
