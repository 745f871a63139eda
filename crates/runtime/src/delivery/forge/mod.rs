//! GitHub and GitLab. To add a forge, add a file with its [`ForgeApi`], and name it in [`Forge::at`].

mod github;
mod gitlab;
mod http;
mod issues;

use donegate_core::settings::{ForgeKind, Settings};
use donegate_host::environment::{Environment, variable};
use donegate_host::http::{Route, address};
use reqwest::{Method, Url};
use secrecy::SecretString;
use serde_json::Value;

use super::destination::Destination;
use super::error::{DeliveryError, Result};

/// What differs between forges. A project is its path, such as `shop/app`.
trait ForgeApi: Sync {
    /// What the forge calls a merge request.
    fn noun(&self) -> &'static str;
    /// The permission that a token needs to open a merge request.
    fn right_to_write(&self) -> &'static str;
    fn api(&self, site: &Url) -> String;
    fn headers(&self, token: Option<&str>) -> Vec<(&'static str, String)>;
    /// The newest requests from a branch, in any state.
    fn list(&self, project: &str, branch: &str) -> Query;
    /// `None` for a request that comes from a fork.
    fn read(&self, request: &Value) -> Option<MergeRequest>;
    fn create(&self, project: &str, proposal: &Proposal) -> Query;
    fn describe(&self, project: &str, number: u64, description: &str) -> Query;
    /// The query for an issue, and the field of the answer that holds its description.
    fn issue(&self, project: &str, number: u64) -> (Query, &'static str);
    /// One page of the open issues with a label, oldest first. Pages count from 1.
    fn labelled(&self, project: &str, label: &str, page: u32) -> Query;
    /// Where a listed issue's web page lies below its project. `None` if it is no issue.
    fn place_of(&self, issue: &Value) -> Option<String>;
}

struct Query {
    method: Method,
    path: String,
    /// The query of a `GET`, or else the body.
    fields: Value,
}

impl Query {
    fn get(path: String, fields: Value) -> Self {
        Self { method: Method::GET, path, fields }
    }
}

#[derive(Default)]
pub(super) struct Proposal {
    pub(super) source: String,
    pub(super) target: String,
    pub(super) title: String,
    pub(super) description: String,
    pub(super) draft: bool,
    /// The marker that identifies, in its description, a merge request that this run opened.
    pub(super) own_mark: String,
}

pub(super) struct MergeRequest {
    number: u64,
    is_open: bool,
    is_draft: bool,
    pub(super) url: String,
    pub(super) description: String,
}

pub(super) struct Forge {
    dialect: &'static dyn ForgeApi,
    site: Url,
    client: reqwest::Client,
    token: Option<SecretString>,
    token_variable: String,
}

pub(super) struct Project {
    forge: Forge,
    path: String,
}

impl Forge {
    /// Requests go only to the address that the settings give, whatever named the host.
    pub(super) fn at(host: &str, settings: &Settings, env: &Environment) -> Result<Self> {
        let mut known = Vec::from_iter(settings.known_forges());
        known.retain(|(name, forge)| {
            let site = forge.url.as_deref().and_then(|url| Url::parse(url).ok());
            name.eq_ignore_ascii_case(host) || site.is_some_and(|it| it.host_str() == Some(host))
        });
        // The vendors' own hosts come once for each variable that usually holds their token.
        let found = known.iter().find(|(_, it)| variable(env, &it.token_env).is_some());
        let found = found.or(known.first());
        let (name, forge) = found.ok_or_else(|| DeliveryError::UnknownForge(host.into()))?;
        let site = forge.url.clone().unwrap_or_else(|| format!("https://{name}"));
        let site = address("the forge's url", &site, "https://git.example.com")?;
        let route =
            Route { url: &site, proxy: forge.proxy.as_deref(), ca_file: forge.ca_file.as_deref() };
        let builder =
            reqwest::Client::builder().timeout(settings.deliver.timeout.min(http::TIME_LIMIT));
        let token =
            variable(env, &forge.token_env).filter(|it| it.chars().all(|c| c.is_ascii_graphic()));
        Ok(Self {
            dialect: match forge.kind {
                ForgeKind::Github => &github::Github,
                ForgeKind::Gitlab => &gitlab::Gitlab,
            },
            client: route.client(builder, env, &mut Vec::new())?,
            site,
            token: token.map(Into::into),
            token_variable: forge.token_env.clone(),
        })
    }

    /// The segments of a path on this site. `None` if one of them could redirect a request.
    pub(super) fn names_in<'a>(&self, path: &'a str) -> Option<Vec<&'a str>> {
        let path = path.trim_matches('/');
        let root = self.site.path().trim_matches('/');
        let below = path.strip_prefix(root).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path);
        let fits = |c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c);
        let is_plain = |name: &&str| name.chars().all(fits) && name.chars().any(|c| c != '.');
        below.split('/').map(|name| Some(name).filter(is_plain)).collect()
    }

    pub(super) fn page(&self, path: &str) -> String {
        format!("{}/{path}", self.site.as_str().trim_end_matches('/'))
    }

    /// The issue's title, followed by its description.
    pub(super) async fn issue(&self, project: &str, number: u64) -> Result<String> {
        let (query, field) = self.dialect.issue(project, number);
        let issue = self.ask(query).await?;
        let title =
            issue["title"].as_str().ok_or_else(|| self.unreachable("its answer is no issue"))?;
        let text = issue[field].as_str().unwrap_or_default();
        Ok(format!("{title}\n\n{text}").trim().into())
    }
}

impl Project {
    pub(super) fn of(
        destination: &Destination,
        settings: &Settings,
        env: &Environment,
    ) -> Result<Self> {
        let remote = destination.remote.as_ref();
        let remote =
            remote.ok_or_else(|| DeliveryError::NoRemote(settings.deliver.remote.clone()))?;
        // Either side of git's `insteadOf` may be the one that names the forge.
        let mut error = DeliveryError::NoProject(remote.shown());
        for (host, path) in
            [&remote.written, &remote.url].into_iter().filter_map(|it| host_and_path(it))
        {
            let forge = match Forge::at(&host, settings, env) {
                Err(unknown @ DeliveryError::UnknownForge(_)) => {
                    error = unknown;
                    continue;
                }
                forge => forge?,
            };
            let path = path.trim_end_matches('/');
            let names = forge.names_in(path.strip_suffix(".git").unwrap_or(path));
            let names = names.filter(|names| names.len() >= 2);
            let path = names.ok_or_else(|| DeliveryError::NoProject(remote.shown()))?.join("/");
            if forge.token.is_none() {
                let (forge, variable) = (forge.name(), forge.token_variable);
                return Err(DeliveryError::NoToken { forge, variable });
            }
            return Ok(Self { forge, path });
        }
        Err(error)
    }

    pub(super) async fn requests_from(&self, branch: &str) -> Result<Vec<MergeRequest>> {
        let Self { forge, path } = self;
        let listed = forge.ask(forge.dialect.list(path, branch)).await?;
        let listed = listed.as_array().ok_or_else(|| forge.unreachable("its answer is no list"))?;
        Ok(listed.iter().filter_map(|request| forge.dialect.read(request)).collect())
    }

    /// No endpoint reports the permissions of every kind of token, but both forges check them
    /// before they validate a request. This one has no title and merges `branch` into itself, so it
    /// is never opened.
    pub(super) async fn check_access(&self, branch: &str) -> Result<()> {
        let Self { forge, path } = self;
        let invalid =
            Proposal { source: branch.into(), target: branch.into(), ..Proposal::default() };
        match forge.ask(forge.dialect.create(path, &invalid)).await {
            Ok(_) | Err(DeliveryError::Refused { status: 400 | 409 | 422, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn own_request(&self, proposal: &Proposal) -> Result<Option<MergeRequest>> {
        let found = self.requests_from(&proposal.source).await?;
        Ok(found.into_iter().find(|it| it.is_open && it.description.contains(&proposal.own_mark)))
    }

    /// Unreviewed work must not join a merge request that is ready to be merged.
    pub(super) async fn require_draft(&self, proposal: &Proposal) -> Result<()> {
        let ready = self.own_request(proposal).await?.filter(|it| !it.is_draft);
        ready.map_or(Ok(()), |it| Err(DeliveryError::NoDraft(it.url)))
    }

    /// Opens a merge request, or updates the description of this run's open one. The forge itself
    /// refuses a second open request from one branch.
    pub(super) async fn propose(&self, proposal: &Proposal) -> Result<()> {
        let Self { forge, path } = self;
        let query = match self.own_request(proposal).await? {
            Some(own) => forge.dialect.describe(path, own.number, &proposal.description),
            None => forge.dialect.create(path, proposal),
        };
        forge.ask(query).await.map(drop)
    }
}

impl Proposal {
    pub(super) fn preview(&self, Project { forge, path }: &Project) -> String {
        let Self { target, title, description, .. } = self;
        let (draft, noun) = (if self.draft { "draft " } else { "" }, forge.dialect.noun());
        let indented: String = description.lines().map(|line| format!("  {line}\n")).collect();
        format!(
            "Open a {draft}{noun} into {target} at {}, or update this run's open one.\n\
             Title: {title}\nDescription:\n{indented}",
            forge.page(path)
        )
    }
}

/// Parses a URL, or git's short form `user@host:path`.
fn host_and_path(remote: &str) -> Option<(String, String)> {
    if remote.contains("://") {
        let url = Url::parse(remote).ok()?;
        return Some((url.host_str()?.to_lowercase(), url.path().into()));
    }
    let (login, path) = remote.split_once(':').filter(|(login, _)| !login.contains('/'))?;
    Some((login.rsplit('@').next()?.to_lowercase(), path.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_remote_gives_its_host_and_path() {
        for remote in [
            "git@GitHub.com:shop/app.git",
            "ssh://git@github.com:22/shop/app.git",
            "https://me:pw@github.com/shop/app.git",
        ] {
            let (host, path) = host_and_path(remote).unwrap();
            assert_eq!((&*host, path.trim_start_matches('/')), ("github.com", "shop/app.git"));
        }
        assert_eq!(host_and_path("/srv/a:b/app.git"), None);
        assert_eq!(host_and_path("file:///srv/app.git"), None);
    }

    #[test]
    fn each_site_has_its_own_api() {
        for (dialect, site, api) in [
            (&github::Github as &dyn ForgeApi, "https://github.com", "https://api.github.com"),
            (&github::Github, "https://shop.ghe.com", "https://api.shop.ghe.com"),
            (&github::Github, "https://git.example.com/", "https://git.example.com/api/v3"),
            (&gitlab::Gitlab, "https://example.com/lab/", "https://example.com/lab/api/v4"),
        ] {
            assert_eq!(dialect.api(&Url::parse(site).unwrap()), api);
        }
    }
}
