//! Reading some shards of a run. No byte is handed on before its checksum has passed.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use object_store::GetOptions;
use sheaf_core::{Result, ShardId};
use sheaf_proto::v1::{Block, Segment, SegmentIndex};

use super::{Row, write::locate};
use crate::{
    Record, Store,
    envelope::{Damage, Kind},
    patience::{MANY_TRIES, with_tries},
};

/// The most that one request fetches, unless one block is larger.
const SPAN_BYTES: u64 = 8 << 20;
/// Fetching this much in vain is cheaper than another request.
const GAP_BYTES: u64 = 256 << 10;

/// Blocks that one request fetches.
struct Span {
    segment: Arc<Segment>,
    dimensions: usize,
    /// Each with its place in the object.
    blocks: Vec<(Block, Range<u64>)>,
    range: Range<u64>,
    /// The start of the object, which came with the index.
    head: Bytes,
}

impl Store {
    /// The rows of `shards` in `segments`, in order, with up to `at_once` requests in flight.
    pub(crate) fn read_run(
        &self,
        segments: &[Segment],
        shards: &Arc<BTreeSet<ShardId>>,
        at_once: usize,
    ) -> BoxStream<'static, Result<Vec<Row>>> {
        let wanted = |segment: &&Segment| {
            let next = shards.range(segment.first_shard..).next();
            next.is_some_and(|&shard| shard <= segment.last_shard)
        };
        let segments = Vec::from_iter(segments.iter().filter(wanted).cloned().map(Arc::new));
        let (opener, reader, shards) = (self.clone(), self.clone(), shards.clone());
        let opened = stream::iter(segments).map(move |segment| {
            let (store, shards) = (opener.clone(), shards.clone());
            async move {
                let small = segment.bytes <= GAP_BYTES;
                let end = if small {
                    segment.bytes
                } else {
                    segment.index_bytes.into()
                };
                let head = store.read_range(&segment, 0..end).await?;
                let spans = store.spans(&segment, head, |shard| shards.contains(&shard))?;
                Result::<_>::Ok(stream::iter(spans).map(Ok))
            }
        });
        let rows = opened.buffered(2).try_flatten().map_ok(move |span: Span| {
            let store = reader.clone();
            async move { store.rows(&span).await }
        });
        rows.try_buffered(at_once).boxed()
    }

    /// A whole segment, checked.
    pub(crate) async fn read_segment(&self, segment: &Segment) -> Result<Bytes> {
        let object = self.read_range(segment, 0..segment.bytes).await?;
        for span in self.spans(&Arc::new(segment.clone()), object.clone(), |_| true)? {
            self.blocks(&span).await?;
        }
        Ok(object)
    }

    /// Reads the index at the start of `head`, and groups the blocks that are `wanted`.
    fn spans(
        &self,
        segment: &Arc<Segment>,
        head: Bytes,
        wanted: impl Fn(ShardId) -> bool,
    ) -> Result<Vec<Span>> {
        let (key, number) = locate(segment);
        let sealed = head.slice(..head.len().min(segment.index_bytes as usize));
        let record = Record::unseal(Kind::Segment, number, sealed);
        let record = record.map_err(|why| self.damaged(&key, why))?;
        if record.nonce as u64 != segment.nonce {
            return Err(self.damaged(key, "it holds another segment"));
        }
        let index: SegmentIndex = self.decode(&key, record)?;
        let (mut spans, mut end) = (Vec::<Span>::new(), u64::from(segment.index_bytes));
        for block in index.blocks {
            let range = end..end + u64::from(block.bytes);
            end = range.end;
            let reaches = |span: &Span| {
                range.start - span.range.end <= GAP_BYTES && end - span.range.start <= SPAN_BYTES
            };
            match spans.last_mut() {
                _ if !wanted(block.shard) => {}
                Some(span) if reaches(span) => {
                    span.range.end = end;
                    span.blocks.push((block, range));
                }
                _ => spans.push(Span {
                    segment: segment.clone(),
                    dimensions: index.dimensions as usize,
                    blocks: vec![(block, range.clone())],
                    range,
                    head: head.clone(),
                }),
            }
        }
        if end != segment.bytes {
            return Err(self.damaged(key, "its index does not match its size"));
        }
        Ok(spans)
    }

    async fn blocks(&self, span: &Span) -> Result<Vec<(ShardId, Bytes)>> {
        let (fetched, start) = if span.range.end <= span.head.len() as u64 {
            (span.head.clone(), 0)
        } else {
            let fetched = self.read_range(&span.segment, span.range.clone()).await?;
            (fetched, span.range.start)
        };
        let checked = span.blocks.iter().map(|(block, range)| {
            let bytes = fetched.slice((range.start - start) as usize..(range.end - start) as usize);
            if crc32fast::hash(&bytes) != block.crc32 {
                return Err(self.damaged(&span.segment.key, Damage::Checksum));
            }
            Ok((block.shard, bytes))
        });
        checked.collect()
    }

    async fn rows(&self, span: &Span) -> Result<Vec<Row>> {
        let malformed = || self.damaged(&span.segment.key, "a row in it is malformed");
        let mut rows = Vec::new();
        for (shard, mut block) in self.blocks(span).await? {
            while !block.is_empty() {
                rows.push(Row::decode(&mut block, shard, span.dimensions).ok_or_else(malformed)?);
            }
        }
        Ok(rows)
    }

    /// Exactly the bytes of `range`.
    async fn read_range(&self, segment: &Segment, range: Range<u64>) -> Result<Bytes> {
        let (key, _) = locate(segment);
        let resized = |size: u64| {
            let why = format!(
                "it has {size} bytes, not {}: it is damaged or truncated",
                segment.bytes
            );
            self.damaged(&key, why)
        };
        let (key, range) = (&key, &range);
        with_tries(MANY_TRIES, |patience| async move {
            let options = GetOptions::new().with_range(Some(range.clone()));
            match self.fetch(key, options, patience).await? {
                Ok((size, _)) if size != segment.bytes => Err(resized(size)),
                Ok((_, bytes)) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
                Ok(_) => Err(self.damaged(key, Damage::Checksum)),
                // A range past the end of a truncated object fails as an outage would.
                Err(error) => match self.size(key, patience).await? {
                    None => Err(self.missing(key)),
                    Some(size) if size != segment.bytes => Err(resized(size)),
                    Some(_) => Err(self.failed(&error)),
                },
            }
        })
        .await
    }
}
