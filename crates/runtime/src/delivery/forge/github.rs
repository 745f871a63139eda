use reqwest::{Method, Url};
use serde_json::{Value, json};

use super::issues::PAGE_SIZE;
use super::{ForgeApi, MergeRequest, Proposal, Query};

pub(super) struct Github;

impl ForgeApi for Github {
    fn noun(&self) -> &'static str {
        "pull request"
    }

    fn right_to_write(&self) -> &'static str {
        "write access to pull requests"
    }

    fn api(&self, site: &Url) -> String {
        match site.host_str() {
            Some(host) if host == "github.com" || host.ends_with(".ghe.com") => {
                format!("https://api.{host}")
            }
            _ => format!("{}/api/v3", site.as_str().trim_end_matches('/')),
        }
    }

    fn headers(&self, token: Option<&str>) -> Vec<(&'static str, String)> {
        // The oldest API version, which every GitHub Enterprise Server supports.
        let fixed =
            [("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")];
        let token = token.map(|token| ("authorization", format!("Bearer {token}")));
        fixed.map(|(name, value)| (name, value.into())).into_iter().chain(token).collect()
    }

    fn list(&self, project: &str, branch: &str) -> Query {
        let head = format!("{}:{branch}", project.split('/').next().unwrap_or_default());
        let fields = json!({"head": head, "state": "all", "per_page": "100"});
        Query::get(format!("repos/{project}/pulls"), fields)
    }

    fn read(&self, request: &Value) -> Option<MergeRequest> {
        let found = MergeRequest {
            number: request["number"].as_u64()?,
            is_open: request["state"] == "open",
            is_draft: request["draft"] == true,
            url: request["html_url"].as_str()?.into(),
            description: request["body"].as_str().unwrap_or_default().into(),
        };
        (request["head"]["repo"]["id"] == request["base"]["repo"]["id"]).then_some(found)
    }

    fn create(&self, project: &str, proposal: &Proposal) -> Query {
        let Proposal { source, target, title, description, draft, .. } = proposal;
        let fields = json!({"head": source, "base": target, "title": title, "body": description, "draft": draft});
        Query { method: Method::POST, path: format!("repos/{project}/pulls"), fields }
    }

    fn describe(&self, project: &str, number: u64, description: &str) -> Query {
        let path = format!("repos/{project}/pulls/{number}");
        Query { method: Method::PATCH, path, fields: json!({"body": description}) }
    }

    fn issue(&self, project: &str, number: u64) -> (Query, &'static str) {
        (Query::get(format!("repos/{project}/issues/{number}"), json!({})), "body")
    }

    fn labelled(&self, project: &str, label: &str, page: u32) -> Query {
        let (size, page) = (PAGE_SIZE.to_string(), page.to_string());
        let fields = json!({"labels": label, "state": "open", "direction": "asc", "per_page": size, "page": page});
        Query::get(format!("repos/{project}/issues"), fields)
    }

    /// GitHub lists pull requests among the issues.
    fn place_of(&self, issue: &Value) -> Option<String> {
        let number = issue["number"].as_u64().filter(|_| issue["pull_request"].is_null())?;
        Some(format!("issues/{number}"))
    }
}
