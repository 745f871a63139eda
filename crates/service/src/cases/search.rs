//! From what a caller searches for to the store's filter.

use std::path::Path;
use std::time::{Duration, SystemTime};

use donegate_core::run::Status;
use donegate_store::Filter;
use donegate_workspace::GitAddress;
use serde::Deserialize;

use super::Paging;
use crate::{Caller, Kind, Result};

#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct RunQuery {
    /// `verified`, `needs_review`, `accepted`, `failed`, `waiting`, `running`, `interrupted`, `cancelled` or `error`.
    #[param(value_type = Option<String>, pattern = "^(verified|needs_review|accepted|failed|waiting|running|interrupted|cancelled|error)$")]
    pub(crate) status: Option<Status>,
    /// Only the runs that wait for a worker, or only the others.
    pub(crate) queued: Option<bool>,
    /// A repository's name, its whole path or address, or a folder of repositories.
    pub(crate) repo: Option<String>,
    /// The name of a token.
    pub(crate) submitter: Option<String>,
    /// Words that the goal has, in any order and case, or the start of a run's id.
    pub(crate) goal: Option<String>,
    /// The first day on which a run may have started, as in `2026-03-01`.
    pub(crate) since: Option<String>,
    /// The last such day.
    pub(crate) until: Option<String>,
    /// The minutes by which those days are ahead of UTC. 0 unless set.
    pub(crate) utc_offset: Option<i16>,
    /// `false` leaves out the runs of evals.
    pub(crate) evals: Option<bool>,
    /// The `next` of the page before.
    pub(crate) cursor: Option<String>,
    /// 50 unless set.
    #[param(minimum = 1, maximum = 200)]
    pub(crate) limit: Option<u32>,
}

impl RunQuery {
    /// `None` if the caller could see no run that matches.
    pub(super) fn filter(self, caller: &Caller) -> Result<Option<Filter>> {
        let offset = self.utc_offset.unwrap_or(0);
        let mut filter = Filter {
            status: self.status,
            queued: self.queued,
            repos: caller.grant.repos.clone(),
            repo_name: None,
            submitter: self.submitter.map(|name| name.trim().to_lowercase()),
            goal: self.goal,
            since: self.since.map(|day| midnight(&day, 0, offset)).transpose()?,
            until: self.until.map(|day| midnight(&day, 1, offset)).transpose()?,
            without_evals: self.evals == Some(false),
            before: self.cursor,
            limit: Paging { cursor: None, limit: self.limit }.size()?,
        };
        if !caller.sees_others() {
            let wanted = filter.submitter.replace(caller.name.clone());
            if wanted.is_some_and(|other| other != caller.name) {
                return Ok(None);
            }
        }
        match self.repo {
            Some(name) if !name.starts_with('/') && !GitAddress::is_meant(&name) => {
                filter.repo_name = Some(name);
            }
            Some(wanted) if caller.grant.covers(Path::new(&wanted)) => filter.repos = vec![wanted],
            Some(wanted) => {
                filter.repos.retain(|own| Path::new(own).starts_with(&wanted));
                if filter.repos.is_empty() {
                    return Ok(None);
                }
            }
            None => {}
        }
        Ok(Some(filter))
    }
}

/// The start of the day that comes `later` days after `day`.
fn midnight(day: &str, later: u64, utc_offset: i16) -> Result<SystemTime> {
    let start = humantime::parse_rfc3339(&format!("{}T00:00:00Z", day.trim())).map_err(|_| {
        Kind::Invalid.error("`since` and `until` take a day after 1969. Write it like 2026-03-01")
    })?;
    let start = start + Duration::from_hours(24 * later);
    let shift = Duration::from_mins(utc_offset.unsigned_abs().into());
    Ok(if utc_offset > 0 { start - shift } else { start + shift })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_begins_and_ends_where_its_reader_is() {
        let at = |later, offset| {
            humantime::format_rfc3339(midnight("2026-02-28", later, offset).unwrap()).to_string()
        };
        assert_eq!([at(0, 540), at(1, -300)], ["2026-02-27T15:00:00Z", "2026-03-01T05:00:00Z"]);
        assert!(["2026-02-30", "28.2.2026", "数"].iter().all(|it| midnight(it, 0, 0).is_err()));
    }
}
