//! Times that recur.

use std::{fmt, str::FromStr};

use chrono::DateTime;
use croner::Cron;

/// A cron expression, in UTC: five fields, six with seconds first, or a name such as `@daily`.
#[derive(Clone, Debug)]
pub struct Schedule {
    text: String,
    cron: Cron,
}

impl Schedule {
    /// The first time after `unix_seconds`, in seconds since 1970, if there is one.
    pub fn next_after(&self, unix_seconds: u64) -> Option<u64> {
        let after = DateTime::from_timestamp(unix_seconds.try_into().ok()?, 0)?;
        let next = self.cron.find_next_occurrence(&after, false).ok()?;
        next.timestamp().try_into().ok()
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |why: &dyn fmt::Display| format!("`{text}` is not a cron schedule: {why}");
        let schedule = Self {
            text: text.to_owned(),
            cron: text.parse().map_err(|why| refuse(&why))?,
        };
        match schedule.next_after(0) {
            Some(_) => Ok(schedule),
            None => Err(refuse(&"it names no time that exists")),
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_time_is_strictly_later_and_in_utc() {
        let next = |text: &str, after| text.parse::<Schedule>().unwrap().next_after(after);
        assert_eq!(next("0 3 * * *", 0), Some(3 * 3600));
        assert_eq!(next("0 3 * * *", 3 * 3600), Some(27 * 3600));
        assert_eq!(next("@hourly", 10), Some(3600));
        assert_eq!(next("*/5 * * * * *", 11), Some(15));
    }

    #[test]
    fn a_schedule_that_is_malformed_or_never_comes_is_refused() {
        for text in ["", "daily", "61 * * * *", "0 0 30 2 *"] {
            let error = text.parse::<Schedule>().unwrap_err();
            assert!(error.contains("is not a cron schedule"), "{error}");
        }
    }
}
