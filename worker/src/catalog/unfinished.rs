//! Collections that a job is still writing. They hold their names, and clients do not see them.
//!
//! The log knows nothing special of them: one is created with a mark as its metadata, and is published
//! by the removal of that. The job calls it by a *handle*, which stands for the name only while the
//! collection is unfinished and that job's. The primary turns handles into names before it logs them.
//! So a late write or drop of a job can touch neither its published result nor a later namesake.

use sheaf_core::{Error, Result, SchemaChange};
use sheaf_proto::v1::{Operation, alias_change::Change, operation::Kind};

use super::{Catalog, Listed, Stamp, collections::missing, conflict};

/// Between a handle's name and its job. No name has a slash.
const IN_HANDLE: &str = "/unfinished/";
const KEY: &str = "sheaf.dev/unfinished";

/// What `job` calls the collection `name` until it has published it.
pub(crate) fn handle(name: &str, job: &str) -> String {
    format!("{name}{IN_HANDLE}{job}")
}

/// A name that a client has given. Anyone can learn a job's id, so a handle must reach nothing.
pub(crate) fn from_client(name: &str) -> Result<&str> {
    match name.contains(IN_HANDLE) {
        true => Err(missing(name)),
        false => Ok(name),
    }
}

/// The change that makes an unfinished collection an ordinary one.
pub(crate) fn publication() -> SchemaChange {
    SchemaChange::Metadata(format!(r#"{{"{KEY}":null}}"#).into())
}

/// What stands before and after the job's id in a mark. With the stamp, a copy of one means nothing.
fn mark(collection: Stamp) -> [String; 2] {
    [format!(r#"{{"{KEY}":"{collection} "#), r#""}"#.into()]
}

impl Catalog {
    /// The job that is writing `collection`, or was until it ended.
    pub fn writer_of(&self, collection: Stamp) -> Option<&str> {
        let metadata = &self.schemas.get(&collection)?.metadata;
        // Every read asks, and nearly no metadata gets past this.
        if !metadata.get(2..)?.starts_with(KEY.as_bytes()) {
            return None;
        }
        let [before, after] = mark(collection);
        let rest = str::from_utf8(metadata).ok()?.strip_prefix(&before)?;
        rest.strip_suffix(&after)
    }

    /// The name and the job of each unfinished collection.
    pub fn unfinished(&self) -> impl Iterator<Item = (&String, &str)> {
        let all = self.collections.iter();
        all.filter_map(|(name, listed)| Some((name, self.writer_of(listed.stamp)?)))
    }

    /// The collections that clients see.
    pub fn published(&self) -> impl Iterator<Item = (&String, &Listed)> {
        let all = self.collections.iter();
        all.filter(|(_, listed)| self.writer_of(listed.stamp).is_none())
    }

    /// The name that `asked` stands for, unless its collection is hidden from whoever says that.
    pub(super) fn reach<'a>(&self, asked: &'a str) -> Result<&'a str> {
        let (name, job) = match asked.split_once(IN_HANDLE) {
            Some((name, job)) => (name, Some(job)),
            None => (asked, None),
        };
        match self.writer_of_name(name) == job {
            true => Ok(name),
            false => Err(missing(name)),
        }
    }

    pub fn writer_of_name(&self, name: &str) -> Option<&str> {
        self.writer_of(self.collections.get(name)?.stamp)
    }

    /// Makes of `operation` what is logged at `stamp`, or refuses it. Only the primary does this, so
    /// every release applies the same log alike.
    pub fn unveil(&self, stamp: Stamp, operation: &mut Operation) -> Result<()> {
        let name = match &mut operation.kind {
            Some(Kind::Upsert(upsert)) => &mut upsert.collection,
            Some(Kind::Delete(delete)) => &mut delete.collection,
            Some(Kind::Load(load)) => &mut load.collection,
            Some(Kind::ChangeSchema(change)) => &mut change.collection,
            Some(Kind::DropCollection(drop)) => &mut drop.name,
            Some(Kind::ChangeAliases(changes)) => {
                for change in &changes.changes {
                    if let Some(Change::PointAt(name)) = &change.change {
                        self.reach(name)?;
                    }
                }
                return Ok(());
            }
            Some(Kind::CreateCollection(create)) => {
                if let Some((name, job)) = create.name.split_once(IN_HANDLE) {
                    let metadata = mark(stamp).join(job).into();
                    create.name = name.to_owned();
                    create.schema.get_or_insert_default().metadata = metadata;
                }
                let Some(job) = self.writer_of_name(&create.name) else {
                    return Ok(());
                };
                let message = format!("job {job} is writing a collection `{}`", create.name);
                // A declaration would adopt it, and so has to wait.
                return Err(match create.declared {
                    true => Error::unavailable(message),
                    false => conflict(message),
                });
            }
            _ => return Ok(()),
        };
        *name = self.reach(name)?.to_owned();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use sheaf_core::{ErrorKind, Metric, VectorSpec};
    use sheaf_proto::v1::{ChangeSchema, CreateCollection, DropCollection};

    use super::*;

    fn commit(catalog: &mut Catalog, stamp: Stamp, kind: Kind) -> Result<(), ErrorKind> {
        let mut operation = Operation { kind: Some(kind) };
        let unveiled = catalog.unveil(stamp, &mut operation);
        (unveiled.and_then(|()| catalog.apply(stamp, &operation))).map_err(|error| error.kind)
    }

    #[test]
    fn a_handle_reaches_only_what_its_own_job_has_yet_to_publish() {
        let create = |name: &str| {
            Kind::CreateCollection(CreateCollection {
                name: name.into(),
                spec: Some(VectorSpec::new(1, Metric::Dot).unwrap().into()),
                ..CreateCollection::default()
            })
        };
        let drop = |name: &str| Kind::DropCollection(DropCollection { name: name.into() });
        let publish = |name: &str| Kind::ChangeSchema(ChangeSchema::new(name, publication()));
        let (catalog, [first, second]) = (
            &mut Catalog::default(),
            ["a", "b"].map(|it| handle("new", it)),
        );
        catalog.set_format(3).unwrap();
        let (absent, taken) = (Err(ErrorKind::NotFound), Err(ErrorKind::Conflict));
        let steps = [
            (create(&first), Ok(()), 0),
            (create("new"), taken, 0),
            (create(&second), taken, 0),
            (publish("new"), absent, 0),
            (drop("new"), absent, 0),
            (drop(&first), Ok(()), 0),
            (create(&second), Ok(()), 0),
            (publish(&first), absent, 0),
            (drop(&first), absent, 0),
            (publish(&second), Ok(()), 1),
            (drop(&second), absent, 1),
        ];
        for (stamp, (kind, outcome, seen)) in (1..).zip(steps) {
            assert_eq!(commit(catalog, stamp, kind), outcome, "step {stamp}");
            assert_eq!(catalog.published().count(), seen, "step {stamp}");
            assert_eq!(catalog.collection("new").is_ok(), seen == 1, "step {stamp}");
        }
        assert_eq!(catalog.schema(7), Default::default());
        // A client has copied another collection's mark.
        let copy = SchemaChange::Metadata(mark(1).join("a").into());
        let copy = Kind::ChangeSchema(ChangeSchema::new("new", copy));
        assert_eq!(
            (commit(catalog, 99, copy), catalog.published().count()),
            (Ok(()), 1)
        );
    }
}
