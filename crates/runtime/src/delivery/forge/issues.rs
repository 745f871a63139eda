//! Listing a project's issues.

use serde_json::Value;

use super::Project;
use crate::delivery::error::Result;

/// The largest page that both forges give.
pub(super) const PAGE_SIZE: usize = 100;
const MAX_PAGES: u32 = 100;

impl Project {
    /// The addresses of the open issues with the label, oldest first.
    pub(in crate::delivery) async fn labelled(&self, label: &str) -> Result<Vec<String>> {
        let (Self { forge, path }, mut found) = (self, Vec::new());
        for page in 1..=MAX_PAGES {
            let listed = forge.ask(forge.dialect.labelled(path, label, page)).await?;
            let listed =
                listed.as_array().ok_or_else(|| forge.unreachable("its answer is no list"))?;
            let issues = listed.iter().filter(|issue| has_label(issue, label));
            for place in issues.filter_map(|issue| forge.dialect.place_of(issue)) {
                // An issue that gets the label meanwhile moves another onto the next page.
                let address = forge.page(&format!("{path}/{place}"));
                if !found.contains(&address) {
                    found.push(address);
                }
            }
            if listed.len() < PAGE_SIZE {
                return Ok(found);
            }
        }
        Err(forge.unreachable("it lists over 10,000 issues with that label"))
    }
}

/// The forge's own filter is not enough: to GitLab, `None` and `Any` are no names.
fn has_label(issue: &Value, label: &str) -> bool {
    let labels = issue["labels"].as_array().into_iter().flatten();
    let mut names = labels.filter_map(|it| it.as_str().or(it["name"].as_str()));
    names.any(|name| name.to_lowercase() == label.to_lowercase())
}
