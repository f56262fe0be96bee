//! How to take each rule of `docs/storage.md` out of the source.

use anyhow::{Context, Result, ensure};

/// One substitution, which removes a rule or one of its clauses.
pub struct Cut {
    /// The rule's number, and a letter for the clause.
    pub name: &'static str,
    /// What the code then does.
    pub loss: &'static str,
    pub file: &'static str,
    old: &'static str,
    new: &'static str,
    /// The checks that must notice. They are those of the promise that the rule is there for.
    pub checkers: &'static [&'static str],
}

pub const CUTS: &[Cut] = &[
    Cut {
        name: "2",
        loss: "a reader does not heed the boundary, and takes a deleted slot for the log's end",
        file: "crates/store/src/log.rs",
        old: "genuine.then_some(fetched)",
        new: "(genuine || true).then_some(fetched)",
        checkers: &["reads"],
    },
    Cut {
        name: "3",
        loss: "a writer does not know its own entry by the nonce",
        file: "crates/store/src/series.rs",
        old: "found.nonce == record.nonce",
        new: "found.nonce == record.nonce && kind != Kind::Log",
        checkers: &["log", "writes"],
    },
    Cut {
        name: "4",
        loss: "a writer does not heed the boundary after its commit",
        file: "crates/store/src/log.rs",
        old: ".map_err(outcome_unknown)?.slot >= slot",
        new: ".map_err(outcome_unknown)?.slot == u64::MAX",
        checkers: &["writes"],
    },
    Cut {
        name: "6",
        loss: "the lease counts from the answer, not from the question",
        file: "worker/src/log/follow.rs",
        old: "asked + LEASE",
        new: "asked.max(self.clock.now()) + LEASE",
        checkers: &["reads"],
    },
    Cut {
        name: "8a",
        loss: "a write does not wait for members that have not applied it",
        file: "worker/src/log/push.rs",
        old: "!answers.contains(&None) && ",
        new: "",
        checkers: &["reads"],
    },
    Cut {
        name: "8b",
        loss: "a write does not wait after a member's removal",
        file: "worker/src/log/apply.rs",
        old: "view.last_removal = Some(self.clock.now());",
        new: "",
        checkers: &["reads"],
    },
    Cut {
        name: "8c",
        loss: "a write does not wait after its writer's restore",
        file: "worker/src/log/apply.rs",
        old: "view.last_removal = Some(worker.clock.now());",
        new: "",
        checkers: &["reads"],
    },
    Cut {
        name: "9a",
        loss: "a restore that another has overtaken takes the position back",
        file: "worker/src/log/apply.rs",
        old: "checkpoint.slot() <= before.position",
        new: "checkpoint.slot() == before.position",
        checkers: &["workers"],
    },
    Cut {
        name: "9b",
        loss: "a shard that moves in is exposed before it has reached the worker's position",
        file: "worker/src/shards/arrive.rs",
        old: "if let Err(error) = self.replay(&mut arrival).await",
        new: "if let Err(error) = self.stage(&mut arrival, &self.view().catalog)",
        checkers: &["reads"],
    },
];

impl Cut {
    pub fn make(&self, source: &str) -> Result<String> {
        let stale = || format!("the cut of rule {} no longer fits {}", self.name, self.file);
        replace_once(source, self.old, self.new).with_context(stale)
    }
}

/// The cuts of a rule, or the one of a clause.
pub fn named(name: &str) -> Result<Vec<&'static Cut>> {
    let fits =
        |cut: &&Cut| [cut.name, cut.name.trim_end_matches(char::is_alphabetic)].contains(&name);
    let cuts = Vec::from_iter(CUTS.iter().filter(fits));
    let names = Vec::from_iter(CUTS.iter().map(|cut| cut.name)).join(", ");
    ensure!(
        !cuts.is_empty(),
        "rule `{name}` cannot be taken out; these can: {names}"
    );
    Ok(cuts)
}

pub fn replace_once(text: &str, old: &str, new: &str) -> Result<String> {
    let times = text.matches(old).count();
    ensure!(times == 1, "it holds `{old}` {times} times, not once");
    Ok(text.replace(old, new))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace;

    #[test]
    fn every_cut_fits_the_source() {
        for cut in CUTS {
            let source = std::fs::read_to_string(workspace::root().join(cut.file)).unwrap();
            assert_ne!(cut.make(&source).unwrap(), source);
        }
    }

    #[test]
    fn a_cut_that_fits_nowhere_or_twice_is_refused() {
        assert!(CUTS[0].make("").is_err());
        assert!(CUTS[0].make(&CUTS[0].old.repeat(2)).is_err());
    }

    #[test]
    fn a_rule_stands_for_all_its_clauses() {
        let names = |rule| named(rule).map(|cuts| Vec::from_iter(cuts.iter().map(|cut| cut.name)));
        assert_eq!(names("8").unwrap(), ["8a", "8b", "8c"]);
        assert_eq!(names("8b").unwrap(), ["8b"]);
        assert!(names("7").is_err());
    }
}
