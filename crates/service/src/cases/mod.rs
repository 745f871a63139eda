//! The use cases, as methods of [`crate::Service`], with their arguments and results.
//!
//! A run is named by its id, a prefix of the id, or `last`. Only runs that the caller may see are
//! matched; any other run is reported as unknown.

mod approvals;
mod choices;
mod deliver;
mod evals;
mod files;
mod follow;
mod output;
mod read;
mod releases;
mod review;
mod search;
mod steer;
mod submit;
mod tokens;
mod watch;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Kind, Result};
pub use approvals::Decided;
pub(crate) use approvals::{Approval, ApprovalAction};
pub(crate) use deliver::NewDelivery;
pub(crate) use evals::EvalRow;
pub use evals::{EvalConduct, EvalView, NewEval};
pub(crate) use follow::{StreamItem, has_ended};
pub use read::{Context, Evidence};
pub use releases::{CanaryView, NewRelease, ReleaseRow, ReleaseView, RolloutView};
pub use review::Accept;
pub(crate) use review::NewVerdict;
pub(crate) use search::RunQuery;
pub(crate) use steer::Resume;
pub use steer::{Fork, Message};
pub(crate) use submit::Submitted;
pub use watch::Watch;

/// A JSON object, such as a task.
pub type Table = serde_json::Map<String, serde_json::Value>;

const DEFAULT_PAGE_SIZE: u32 = 50;
const MAX_PAGE_SIZE: u32 = 200;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, unless this is the last.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    /// The `next` of the page before.
    pub(crate) cursor: Option<String>,
    /// 50 unless set.
    #[param(minimum = 1, maximum = 200)]
    pub(crate) limit: Option<u32>,
}

impl Paging {
    fn size(&self) -> Result<usize> {
        match self.limit.unwrap_or(DEFAULT_PAGE_SIZE) {
            size @ 1..=MAX_PAGE_SIZE => Ok(size as usize),
            _ => Err(Kind::Invalid.error(format!("`limit` must be from 1 to {MAX_PAGE_SIZE}"))),
        }
    }

    /// Pages a list that is short enough to read whole, and from which nothing is ever removed.
    fn cut<T>(&self, mut items: Vec<T>, id: impl Fn(&T) -> &String) -> Result<Page<T>> {
        if let Some(cursor) = &self.cursor {
            let last = items.iter().position(|item| id(item) == cursor);
            items.drain(..=last.ok_or_else(bad_cursor)?);
        }
        let size = self.size()?;
        let next = (items.len() > size).then(|| id(&items[size - 1]).clone());
        items.truncate(size);
        Ok(Page { items, next })
    }
}

fn bad_cursor() -> crate::Error {
    Kind::Invalid.error("`cursor` is not the `next` of a page. Begin again without it")
}

/// `seen` is the tree, or the start of it, that the caller's request is about.
pub(crate) fn require_tree(tree: Option<&str>, seen: Option<&str>) -> Result<()> {
    if seen.is_none_or(|seen| !seen.is_empty() && tree.is_some_and(|it| it.starts_with(seen))) {
        return Ok(());
    }
    Err(Kind::Conflict.error("the run's files have changed since you saw them. Look at it again"))
}

/// Validates text that goes into a query, since PostgreSQL rejects NUL.
fn require_short_line(key: &str, text: &str) -> Result<()> {
    if text.is_empty() || text.len() > 255 || text.contains(char::is_control) {
        return Err(Kind::Invalid.error(format!("`{key}` must be one line of 1 to 255 bytes")));
    }
    Ok(())
}
