//! Exact search of rows that have no codes for it, by way of codes that are made for the occasion.

use sheaf_core::{Bitmap, ErrorKind, Metric, Result, memory::Footprint};
use sheaf_kernels::{Device, Neighbour, Ranker, Rows, Shortlist};

/// Codes that are on the device at once.
pub const PIECE_BYTES: u64 = 64 << 20;

/// Queries, and how many neighbours each wants.
pub type Ask<'a> = (Rows<'a>, usize);

/// For each query of each of `asks`, its nearest `allowed` rows, in order.
pub fn nearest(
    device: &dyn Device,
    metric: Metric,
    rows: Rows<'_>,
    allowed: &Bitmap,
    asks: &[Ask<'_>],
) -> Result<Vec<Vec<Vec<Neighbour>>>> {
    let piece_rows = PIECE_BYTES / Footprint::of(1, rows.dimensions, 0).code_bytes;
    let piece_rows = (piece_rows as usize).next_multiple_of(64);
    let mut best = Vec::from_iter(asks.iter().map(|ask| vec![Vec::new(); ask.0.len()]));
    let pieces = rows.values.chunks(piece_rows * rows.dimensions);
    for (values, first) in pieces.zip((0..).step_by(piece_rows)) {
        let rows = Rows { values, ..rows };
        let allowed = &allowed.slice(first..first + rows.len());
        let codes = match device.encode(metric, rows) {
            Err(error) if error.kind == ErrorKind::Full => None,
            codes => Some(codes?),
        };
        for (&(queries, k), best) in asks.iter().zip(&mut best) {
            let shortlists = match &codes {
                Some(codes) => codes.scan(queries, k, allowed)?,
                None => vec![Shortlist::All; queries.len()],
            };
            let ranker = Ranker {
                metric,
                rows,
                allowed,
                k,
            };
            for (best, found) in best.iter_mut().zip(ranker.rank(queries, &shortlists)) {
                best.extend(found.into_iter().map(|found| Neighbour {
                    row: found.row + first as u32,
                    ..found
                }));
                // The sort is stable, and earlier pieces have the earlier rows.
                best.sort_by(|a: &Neighbour, b| a.distance.total_cmp(&b.distance));
                best.truncate(k);
            }
        }
    }
    Ok(best)
}
