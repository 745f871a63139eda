use reqwest::{Method, Url};
use serde_json::{Value, json};

use super::issues::PAGE_SIZE;
use super::{ForgeApi, MergeRequest, Proposal, Query};

pub(super) struct Gitlab;

fn path(project: &str, rest: &str) -> String {
    format!("projects/{}/{rest}", project.replace('/', "%2F").replace('+', "%2B"))
}

impl ForgeApi for Gitlab {
    fn noun(&self) -> &'static str {
        "merge request"
    }

    fn right_to_write(&self) -> &'static str {
        "the `api` scope and the Developer role"
    }

    fn api(&self, site: &Url) -> String {
        format!("{}/api/v4", site.as_str().trim_end_matches('/'))
    }

    fn headers(&self, token: Option<&str>) -> Vec<(&'static str, String)> {
        token.map(|token| ("private-token", token.into())).into_iter().collect()
    }

    fn list(&self, project: &str, branch: &str) -> Query {
        let fields = json!({"source_branch": branch, "state": "all", "per_page": "100"});
        Query::get(path(project, "merge_requests"), fields)
    }

    fn read(&self, request: &Value) -> Option<MergeRequest> {
        let found = MergeRequest {
            number: request["iid"].as_u64()?,
            is_open: request["state"] == "opened",
            is_draft: request["draft"] == true,
            url: request["web_url"].as_str()?.into(),
            description: request["description"].as_str().unwrap_or_default().into(),
        };
        (request["source_project_id"] == request["target_project_id"]).then_some(found)
    }

    fn create(&self, project: &str, proposal: &Proposal) -> Query {
        let Proposal { source, target, title, description, draft, .. } = proposal;
        let title = format!("{}{title}", if *draft { "Draft: " } else { "" });
        let fields = json!({"source_branch": source, "target_branch": target, "title": title, "description": description});
        Query { method: Method::POST, path: path(project, "merge_requests"), fields }
    }

    fn describe(&self, project: &str, number: u64, description: &str) -> Query {
        let path = path(project, &format!("merge_requests/{number}"));
        Query { method: Method::PUT, path, fields: json!({"description": description}) }
    }

    fn issue(&self, project: &str, number: u64) -> (Query, &'static str) {
        (Query::get(path(project, &format!("issues/{number}")), json!({})), "description")
    }

    fn labelled(&self, project: &str, label: &str, page: u32) -> Query {
        let (size, page) = (PAGE_SIZE.to_string(), page.to_string());
        let fields = json!({"labels": label, "state": "opened", "sort": "asc", "per_page": size, "page": page});
        Query::get(path(project, "issues"), fields)
    }

    fn place_of(&self, issue: &Value) -> Option<String> {
        Some(format!("-/issues/{}", issue["iid"].as_u64()?))
    }
}
