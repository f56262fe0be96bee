use std::sync::Mutex;

use async_trait::async_trait;
use sheaf_api::{Backend, CollectionInfo};
use sheaf_core::{
    Error, ErrorKind, Include, Metric, Point, PointId, Points, Query, Result, ScoredPoint,
    Snapshot, VectorSpec,
};

#[derive(Debug, PartialEq)]
pub enum Call {
    Create(VectorSpec),
    Drop,
    Upsert(Points),
    Delete(Vec<PointId>),
    Retrieve(Vec<PointId>, Include),
    Query(Vec<Query>),
    CreateSnapshot(Option<String>),
    DeleteSnapshot,
}

/// Holds one collection of two dimensions, and one snapshot. Both are called `c`.
#[derive(Default)]
pub struct Recorder {
    pub metric: Metric,
    /// The payloads of points 0, 1, 2..., each of which scores its id against any query.
    pub payloads: Vec<String>,
    pub fault: Option<ErrorKind>,
    /// Whether upserts wait for ever.
    pub stalled: bool,
    pub calls: Mutex<Vec<Call>>,
}

impl Recorder {
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    fn check(&self, name: &str) -> Result<()> {
        match self.fault {
            Some(kind) => Err(Error::new(kind, "the planted fault")),
            None if name == "c" => Ok(()),
            None => Err(Error::new(ErrorKind::NotFound, format!("no `{name}`"))),
        }
    }

    fn record(&self, name: &str, call: Call) -> Result<()> {
        self.check(name)?;
        self.calls.lock().unwrap().push(call);
        Ok(())
    }

    fn points(&self, include: Include) -> impl Iterator<Item = Point> {
        (0..).zip(&self.payloads).map(move |(id, payload)| Point {
            id: PointId::Integer(id),
            vector: include.vector.then(|| vec![0.1, -2.0]),
            payload: include.payload.then(|| payload.clone().into()),
        })
    }
}

#[async_trait]
impl Backend for Recorder {
    async fn create_collection(&self, name: &str, spec: VectorSpec) -> Result<()> {
        match name {
            "c" => Err(Error::new(ErrorKind::Conflict, "taken")),
            _ => self.record("c", Call::Create(spec)),
        }
    }

    async fn drop_collection(&self, name: &str) -> Result<()> {
        self.record(name, Call::Drop)
    }

    async fn collections(&self) -> Result<Vec<String>> {
        Ok(vec!["c".into()])
    }

    async fn collection(&self, name: &str) -> Result<CollectionInfo> {
        self.check(name)?;
        let spec = VectorSpec::new(2, self.metric)?;
        Ok(CollectionInfo {
            spec,
            shards: 16,
            replicas: 2,
        })
    }

    async fn count(&self, name: &str) -> Result<u64> {
        self.check(name).map(|()| self.payloads.len() as u64)
    }

    async fn upsert(&self, name: &str, points: Points) -> Result<u64> {
        self.record(name, Call::Upsert(points))?;
        if self.stalled {
            std::future::pending::<()>().await;
        }
        Ok(7)
    }

    async fn delete(&self, name: &str, ids: Vec<PointId>) -> Result<u64> {
        self.record(name, Call::Delete(ids)).map(|()| 8)
    }

    async fn retrieve(
        &self,
        name: &str,
        ids: Vec<PointId>,
        include: Include,
    ) -> Result<Vec<Point>> {
        let found = self
            .points(include)
            .filter(|point| ids.contains(&point.id))
            .collect();
        self.record(name, Call::Retrieve(ids, include))
            .map(|()| found)
    }

    async fn query(&self, name: &str, queries: Vec<Query>) -> Result<Vec<Vec<ScoredPoint>>> {
        let answer = |query: &Query| {
            let points = self.points(query.include).take(query.k).zip(0u16..);
            points
                .map(|(point, id)| ScoredPoint {
                    point,
                    score: id.into(),
                })
                .collect()
        };
        let answers = queries.iter().map(answer).collect();
        self.record(name, Call::Query(queries)).map(|()| answers)
    }

    async fn create_snapshot(&self, name: Option<String>) -> Result<Snapshot> {
        let taken = snapshot(name.as_deref().unwrap_or("timed"));
        self.record("c", Call::CreateSnapshot(name)).map(|()| taken)
    }

    async fn snapshots(&self) -> Result<Vec<Snapshot>> {
        self.check("c").map(|()| vec![snapshot("c")])
    }

    async fn delete_snapshot(&self, name: &str) -> Result<()> {
        self.record(name, Call::DeleteSnapshot)
    }
}

fn snapshot(name: &str) -> Snapshot {
    Snapshot {
        name: name.into(),
        created_seconds: 1_700_000_000,
        bytes: 1234,
        url: format!("s3://bucket/snapshots/{name}"),
    }
}
