//! The servers that a project's Compose files and CI workflows name.

use std::path::{Path, PathBuf};

use crate::files::has_extension;
use crate::machine::{Machine, name_of};

/// A server for which there is a preset.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct NamedService {
    pub preset: &'static str,
    /// The file that names it.
    pub evidence: String,
    pub is_installed: bool,
    /// Whether it is a database that `DATABASE_URL` names. A project has only one of those.
    #[serde(skip)]
    pub is_sql: bool,
}

struct Server {
    preset: &'static str,
    images: &'static [&'static str],
    /// Programs on `PATH`, or absolute paths, any of which shows that it is installed.
    signs: &'static [&'static str],
    is_sql: bool,
}

#[rustfmt::skip]
const SERVERS: &[Server] = &[
    Server { preset: "postgres", is_sql: true,
        images: &["postgres", "postgresql", "postgis", "pgvector", "timescaledb"],
        signs: &["postgres", "pg_ctl", "pg_ctlcluster"] },
    Server { preset: "mysql", is_sql: true, images: &["mysql", "mysql-server", "mariadb"],
        signs: &["mysqld", "mariadbd", "/usr/sbin/mysqld", "/usr/sbin/mariadbd"] },
    Server { preset: "redis", is_sql: false, images: &["redis", "valkey"],
        signs: &["redis-server", "valkey-server"] },
];

const GITLAB: &str = ".gitlab-ci.yml";

pub fn detect_services(machine: &dyn Machine, root: &Path) -> Vec<NamedService> {
    let read = |file: PathBuf| Some((machine.read(&file)?, file));
    let files = Vec::from_iter(descriptions(machine, root).into_iter().filter_map(read));
    let is_there = |sign: &&str| match sign.starts_with('/') {
        true => machine.is_file(Path::new(sign)),
        false => machine.which(sign).is_some(),
    };
    let named = SERVERS.iter().filter_map(|server| {
        let (_, file) = files.iter().find(|(text, file)| {
            let mut images = text.lines().filter_map(|line| image(line, file.ends_with(GITLAB)));
            images.any(|name| server.images.contains(&name))
        })?;
        Some(NamedService {
            preset: server.preset,
            evidence: file.strip_prefix(root).ok()?.display().to_string(),
            is_installed: server.signs.iter().any(is_there),
            is_sql: server.is_sql,
        })
    });
    named.collect()
}

/// Workflows come first, since they say what the tests use.
fn descriptions(machine: &dyn Machine, root: &Path) -> Vec<PathBuf> {
    let mut files = machine.entries(&root.join(".github/workflows"));
    files.extend([GITLAB, ".circleci/config.yml"].map(|name| root.join(name)));
    for folder in [root.to_owned(), root.join("docker"), root.join(".devcontainer")] {
        let entries = machine.entries(&folder).into_iter();
        files.extend(entries.filter(|file| name_of(file).contains("compose")));
    }
    files.retain(|file| has_extension(file, "yml") || has_extension(file, "yaml"));
    files
}

/// The image on a line, without its registry, owner and tag. GitLab lists images with no key.
fn image(line: &str, may_be_bare: bool) -> Option<&str> {
    let line = line.trim();
    let item = line.strip_prefix("- ");
    let bare = item.filter(|_| may_be_bare).map(|it| it.trim_start_matches("name:"));
    let value = item.unwrap_or(line).strip_prefix("image:").or(bare)?;
    let reference = value.split_whitespace().next()?.trim_matches(['"', '\'']);
    reference.rsplit('/').next()?.split([':', '@']).next()
}
