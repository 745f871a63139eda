//! A stand-in for GitHub Enterprise or GitLab on loopback, with one project. It gives the errors
//! and keeps the limits that their APIs document, and shares no code with the client.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use donegate_core::settings::ForgeKind::{self, Github, Gitlab};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::http::{self, Delivery, Incoming, Outgoing};

pub struct Forge {
    url: String,
    state: Arc<Mutex<ForgeState>>,
}

#[derive(Clone, Debug, Default)]
pub struct MergeRequest {
    pub source: String,
    pub target: String,
    pub title: String,
    pub description: String,
    pub draft: bool,
    pub from_fork: bool,
}

/// A failure to inject into one write request.
#[derive(Clone, Debug)]
pub enum ForgeFault {
    /// The write is not performed, and gets this status and these headers.
    Status(u16, Vec<(&'static str, String)>),
    /// The write is performed, but the response breaks off.
    CutAnswer,
    /// The write is performed, but no response comes.
    NoAnswer,
}

struct ForgeState {
    kind: ForgeKind,
    url: String,
    repository: PathBuf,
    requests: Vec<MergeRequest>,
    issues: Vec<(String, String)>,
    /// Each labelled issue's number, its label, and whether it is really a pull request.
    labels: Vec<(usize, String, bool)>,
    faults: VecDeque<ForgeFault>,
    methods: Vec<String>,
}

type Answer = (u16, Value);

impl Forge {
    pub const PROJECT: &str = "shop/app";
    pub const TOKEN: &str = "planted-forge-token-0123456789";
    /// A token that reads all that [`Self::TOKEN`] does, and writes nothing.
    pub const READ_ONLY_TOKEN: &str = "planted-read-only-token-0123456789";

    /// The project's branches are those of the bare `repository`.
    pub fn start(kind: ForgeKind, repository: &Path) -> Self {
        let (listener, address) = http::listen();
        let url = format!("http://{address}");
        let state = Arc::new(Mutex::new(ForgeState {
            kind,
            url: url.clone(),
            repository: repository.into(),
            requests: Vec::new(),
            issues: Vec::new(),
            labels: Vec::new(),
            faults: VecDeque::new(),
            methods: Vec::new(),
        }));
        let shared = state.clone();
        http::serve(listener, || true, move |incoming| Some(shared.lock().answer(&incoming)));
        Self { url, state }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn requests(&self) -> Vec<MergeRequest> {
        self.state.lock().requests.clone()
    }

    /// The method of every request so far, except the permission probes, which have an empty title.
    pub fn methods(&self) -> Vec<String> {
        self.state.lock().methods.clone()
    }

    pub fn add_request(&self, request: MergeRequest) {
        self.state.lock().requests.push(request);
    }

    /// Gives the issue's web address.
    pub fn add_issue(&self, title: &str, text: &str) -> String {
        let mut state = self.state.lock();
        state.issues.push((title.into(), text.into()));
        let between = if state.kind == Gitlab { "-/" } else { "" };
        format!("{}/{}/{between}issues/{}", self.url, Self::PROJECT, state.issues.len())
    }

    /// Labels the newest issue. GitHub lists a pull request with the label among its issues.
    pub fn label(&self, label: &str, is_pull_request: bool) {
        let mut state = self.state.lock();
        let number = state.issues.len();
        state.labels.push((number, label.into(), is_pull_request));
    }

    /// Makes the next write requests fail in these ways, in order.
    pub fn inject(&self, faults: impl IntoIterator<Item = ForgeFault>) {
        self.state.lock().faults.extend(faults);
    }
}

impl ForgeState {
    fn answer(&mut self, incoming: &Incoming) -> Outgoing {
        let is_probe =
            serde_json::from_slice::<Value>(&incoming.body).is_ok_and(|body| body["title"] == "");
        self.methods.extend((!is_probe).then(|| incoming.method.clone()));
        let fault =
            if is_probe || incoming.method == "GET" { None } else { self.faults.pop_front() };
        let ((status, body), headers) = match &fault {
            Some(ForgeFault::Status(status, headers)) => {
                ((*status, json!({"message": "Not now"})), headers.clone())
            }
            _ => (self.route(incoming), Vec::new()),
        };
        Outgoing {
            status,
            content_type: "application/json".into(),
            headers: headers.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            content: String::new(),
            ending: body.to_string(),
            delivery: match fault {
                Some(ForgeFault::CutAnswer) => Delivery::Cut,
                Some(ForgeFault::NoAnswer) => Delivery::Never,
                _ => Delivery::Whole,
            },
        }
    }

    fn route(&mut self, Incoming { method, path, headers, body }: &Incoming) -> Answer {
        let (root, requests, update, header, token) = match self.kind {
            Github => (
                "/api/v3/repos/shop/app/",
                "pulls",
                "PATCH",
                "authorization",
                format!("Bearer {}", Forge::TOKEN),
            ),
            Gitlab => (
                "/api/v4/projects/shop%2Fapp/",
                "merge_requests",
                "PUT",
                "private-token",
                Forge::TOKEN.into(),
            ),
        };
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let rest = path.strip_prefix(root).unwrap_or_default();
        let (collection, number) = rest.split_once('/').unwrap_or((rest, "0"));
        let index = number.parse::<usize>().unwrap_or_default().checked_sub(1);
        let is_read_only =
            headers.get(header) == Some(&token.replace(Forge::TOKEN, Forge::READ_ONLY_TOKEN));
        match (method.as_str(), index) {
            _ if self.kind == Github && !headers.contains_key("user-agent") => {
                (403, json!({"message": "Please make sure your request has a User-Agent header"}))
            }
            _ if is_read_only && method != "GET" => match self.kind {
                Github => (403, json!({"message": "Resource not accessible by integration"})),
                Gitlab => (403, json!({"error": "insufficient_scope", "scope": "api"})),
            },
            _ if !is_read_only && headers.get(header).is_some_and(|given| *given != token) => (
                401,
                json!({"message": if self.kind == Github { "Bad credentials" } else { "401 Unauthorized" }}),
            ),
            // The project is private, and both forges deny that such a one exists.
            _ if !headers.contains_key(header) => not_found(),
            ("GET", Some(index)) if collection == "issues" => self.issue(index),
            ("GET", None) if collection == "issues" => self.labelled(query),
            ("GET", None) if collection == requests => self.list(query),
            ("POST", None) if collection == requests => self.create(&body),
            (_, Some(index))
                if collection == requests && method == update && index < self.requests.len() =>
            {
                self.requests[index].description =
                    body[self.text_field()].as_str().unwrap_or_default().into();
                (200, self.shown(index))
            }
            _ => not_found(),
        }
    }

    fn text_field(&self) -> &'static str {
        if self.kind == Github { "body" } else { "description" }
    }

    fn issue(&self, index: usize) -> Answer {
        let issue = self.issues.get(index);
        issue.map_or_else(not_found, |(title, text)| {
            (200, json!({"title": title, self.text_field(): text}))
        })
    }

    fn labelled(&self, query: &str) -> Answer {
        let query: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let number = |name: &str| query.get(name).and_then(|it| it.parse::<usize>().ok());
        let shown = |(number, label, is_pull): &(usize, String, bool)| match (self.kind, *is_pull) {
            _ if query.get("labels").is_some_and(|wanted| wanted != label) => None,
            (Github, false) => Some(json!({"number": number, "labels": [{"name": label}]})),
            (Github, true) => {
                Some(json!({"number": number, "labels": [{"name": label}], "pull_request": {}}))
            }
            (Gitlab, false) => Some(json!({"id": *number + 900, "iid": number, "labels": [label]})),
            (Gitlab, true) => None,
        };
        let mut found = Vec::from_iter(self.labels.iter().filter_map(shown));
        let order = if self.kind == Github { "direction" } else { "sort" };
        if query.get(order).is_none_or(|order| order != "asc") {
            found.reverse();
        }
        let size = number("per_page").unwrap_or(20).min(100);
        let earlier = number("page").unwrap_or(1).saturating_sub(1) * size;
        (200, found.into_iter().skip(earlier).take(size).collect())
    }

    fn list(&self, query: &str) -> Answer {
        let query: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let is_wanted = |index: &usize| {
            let request = &self.requests[*index];
            match self.kind {
                // A head with no owner is ignored.
                Github => {
                    query.get("head").and_then(|head| head.split_once(':')).is_none_or(|head| {
                        head == (
                            if request.from_fork { "stranger" } else { "shop" },
                            &request.source,
                        )
                    })
                }
                Gitlab => query.get("source_branch").is_none_or(|branch| *branch == request.source),
            }
        };
        let usual = if self.kind == Github { 30 } else { 20 };
        let page =
            query.get("per_page").and_then(|size| size.parse().ok()).unwrap_or(usual).min(100);
        let newest = (0..self.requests.len()).rev().filter(is_wanted).take(page);
        (200, newest.map(|index| self.shown(index)).collect())
    }

    fn create(&mut self, body: &Value) -> Answer {
        let text = |name: &str| body[name].as_str().unwrap_or_default().to_owned();
        let (source, target, most) = match self.kind {
            Github => (text("head"), text("base"), 65_536),
            Gitlab => (text("source_branch"), text("target_branch"), 1_048_576),
        };
        let (title, description) = (text("title"), text(self.text_field()));
        let draft =
            if self.kind == Github { body["draft"] == true } else { title.starts_with("Draft:") };
        let is_same =
            |it: &MergeRequest| !it.from_fork && (&it.source, &it.target) == (&source, &target);
        if self.requests.iter().any(is_same) {
            return match self.kind {
                Github => self
                    .invalid("head", &format!("A pull request already exists for shop:{source}.")),
                Gitlab => (
                    409,
                    json!({"message": ["Another open merge request already exists for this source branch: !1"]}),
                ),
            };
        } else if !self.has_branch(&source) || !self.has_branch(&target) {
            return self.invalid("base", "does not exist");
        } else if !(1..=255).contains(&title.chars().count()) {
            return self.invalid("title", "is blank or too long");
        } else if description.chars().count() > most {
            return self.invalid(
                self.text_field(),
                &format!("is too long (maximum is {most} characters)"),
            );
        }
        self.requests.push(MergeRequest {
            source,
            target,
            title,
            description,
            draft,
            from_fork: false,
        });
        (201, self.shown(self.requests.len() - 1))
    }

    fn invalid(&self, field: &str, message: &str) -> Answer {
        let error = json!({"resource": "PullRequest", "field": field, "code": "custom", "message": message});
        match self.kind {
            Github => (422, json!({"message": "Validation Failed", "errors": [error]})),
            Gitlab => (400, json!({"message": {field: [message]}})),
        }
    }

    fn has_branch(&self, branch: &str) -> bool {
        let mut git = Command::new("git");
        git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        git.arg("--git-dir").arg(&self.repository).args(["show-ref", "-q", "--verify"]);
        git.arg(format!("refs/heads/{branch}")).status().expect("git is installed").success()
    }

    fn shown(&self, index: usize) -> Value {
        let (request, number) = (&self.requests[index], index + 1);
        let (page, origin) =
            (format!("{}/{}", self.url, Forge::PROJECT), 1 + u8::from(request.from_fork));
        match self.kind {
            Github => json!({
                "number": number, "draft": request.draft, "state": "open", "html_url": format!("{page}/pull/{number}"),
                "body": request.description, "head": {"repo": {"id": origin}}, "base": {"repo": {"id": 1}},
            }),
            Gitlab => json!({
                "id": 900 + number, "iid": number, "draft": request.draft, "state": "opened", "web_url": format!("{page}/-/merge_requests/{number}"),
                "description": request.description, "source_project_id": origin, "target_project_id": 1,
            }),
        }
    }
}

fn not_found() -> Answer {
    (404, json!({"message": "Not Found"}))
}
