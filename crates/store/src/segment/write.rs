//! Turning sorted rows into a segment's bytes.

use bytes::Bytes;
use object_store::{PutPayload, path::Path};
use sheaf_core::ShardId;
use sheaf_proto::v1::{Block, Segment, SegmentIndex};

use super::Row;
use crate::{Sizes, Store, envelope::Kind, store::number_of};

/// A segment that has yet to be uploaded.
pub(crate) struct Built {
    pub segment: Segment,
    pub object: PutPayload,
}

/// Takes rows in order, and gives segments.
pub(crate) struct Builder {
    store: Store,
    folder: &'static str,
    number: u64,
    dimensions: u32,
    sizes: Sizes,
    blocks: Vec<(ShardId, Vec<u8>)>,
    /// The counts so far.
    segment: Segment,
}

impl Builder {
    /// Its segments lie in `folder`, under keys that start with `number`.
    pub fn new(
        store: &Store,
        folder: &'static str,
        number: u64,
        dimensions: u32,
        sizes: Sizes,
    ) -> Self {
        Self {
            store: store.clone(),
            folder,
            number,
            dimensions,
            sizes,
            blocks: Vec::new(),
            segment: Segment::default(),
        }
    }

    /// Adds `row`, and gives the segment if that has filled it.
    pub fn push(&mut self, row: &Row) -> Option<Built> {
        let fits = |(shard, block): &(ShardId, Vec<u8>)| {
            *shard == row.shard && (block.len() as u64) < self.sizes.block_bytes
        };
        if !self.blocks.last().is_some_and(fits) {
            if let Some((_, full)) = self.blocks.last_mut() {
                full.shrink_to_fit();
            }
            self.blocks.push((row.shard, Vec::new()));
        }
        let (_, block) = self.blocks.last_mut()?;
        let before = block.len();
        row.encode(block);
        self.segment.bytes += (block.len() - before) as u64;
        match row.values {
            Some(_) => self.segment.points += 1,
            None => self.segment.tombstones += 1,
        }
        (self.segment.bytes >= self.sizes.segment_bytes).then(|| self.finish())?
    }

    /// The segment of the rows that no earlier one has, if there are any.
    pub fn finish(&mut self) -> Option<Built> {
        let blocks = std::mem::take(&mut self.blocks);
        let counts = std::mem::take(&mut self.segment);
        let (first_shard, last_shard) = (blocks.first()?.0, blocks.last()?.0);
        let listed = blocks.iter().map(|(shard, block)| Block {
            shard: *shard,
            bytes: block.len() as u32,
            crc32: crc32fast::hash(block),
        });
        let index = self.store.record_of(&SegmentIndex {
            dimensions: self.dimensions,
            blocks: listed.collect(),
        });
        let key = self.store.fresh_key(self.folder, self.number);
        let head = index.seal(Kind::Segment, self.number);
        let index_bytes: usize = head.iter().map(Bytes::len).sum();
        let blocks = blocks.into_iter().map(|(_, block)| block.into());
        Some(Built {
            segment: Segment {
                key: key.to_string(),
                bytes: index_bytes as u64 + counts.bytes,
                index_bytes: index_bytes as u32,
                nonce: index.nonce as u64,
                first_shard,
                last_shard,
                ..counts
            },
            object: head.into_iter().chain(blocks).collect(),
        })
    }
}

/// The key of `segment`, and the number in its envelope.
pub(super) fn locate(segment: &Segment) -> (Path, u64) {
    let key = Path::from(segment.key.as_str());
    let number = number_of(&key).unwrap_or(0);
    (key, number)
}
