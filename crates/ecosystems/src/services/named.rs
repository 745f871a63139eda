//! The servers that a project's Compose files, CI workflows and scripts name.

use std::path::{Path, PathBuf};

use crate::files::{has_extension, pattern};
use crate::machine::{Machine, name_of};

/// A server for which there is a preset.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct NamedService {
    pub preset: &'static str,
    /// The file that names it.
    pub evidence: String,
    pub is_installed: bool,
    /// The user and the database that the file gives the server, if it spells them out.
    pub user: Option<String>,
    pub database: Option<String>,
    /// Whether it is a database that `DATABASE_URL` names. A project has only one of those.
    #[serde(skip)]
    pub is_sql: bool,
}

struct Server {
    preset: &'static str,
    images: &'static [&'static str],
    /// Programs on `PATH`, or absolute paths, any of which shows that it is installed.
    signs: &'static [&'static str],
    /// Patterns for the variables from which its image takes the user and the database.
    login: Option<[&'static str; 2]>,
    is_sql: bool,
}

#[rustfmt::skip]
const SERVERS: &[Server] = &[
    Server { preset: "postgres", is_sql: true, login: Some(["POSTGRES_USER", "POSTGRES_DB"]),
        images: &["postgres", "postgresql", "postgis", "pgvector", "timescaledb"],
        signs: &["postgres", "pg_ctl", "pg_ctlcluster"] },
    Server { preset: "mysql", is_sql: true, images: &["mysql", "mysql-server", "mariadb"],
        login: Some(["(?:MYSQL|MARIADB)_USER", "(?:MYSQL|MARIADB)_DATABASE"]),
        signs: &["mysqld", "mariadbd", "/usr/sbin/mysqld", "/usr/sbin/mariadbd"] },
    Server { preset: "redis", is_sql: false, login: None, images: &["redis", "valkey"],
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
        let (text, file) = files.iter().find(|(text, file)| {
            let mut listed = text.lines().filter_map(|line| image(line, file.ends_with(GITLAB)));
            let joined = text.replace("\r\n", "\n").replace("\\\n", " ");
            let is_its = |name: &str| server.images.contains(&name);
            listed.any(is_its) || joined.lines().flat_map(run_images).any(is_its)
        })?;
        let [user, database] =
            server.login.map(|it| it.map(|name| value(text, name))).unwrap_or_default();
        // PostgreSQL's image names the database after the user.
        let database = database.or(user.clone().filter(|_| server.preset == "postgres"));
        Some(NamedService {
            preset: server.preset,
            evidence: file.strip_prefix(root).ok()?.display().to_string(),
            is_installed: server.signs.iter().any(is_there),
            user,
            database,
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
    files.extend(["package.json", "Makefile", "justfile"].map(|name| root.join(name)));
    files
}

/// The image on a line, without its registry, owner and tag. GitLab lists images with no key.
fn image(line: &str, may_be_bare: bool) -> Option<&str> {
    let line = line.trim();
    let item = line.strip_prefix("- ");
    let bare = item.filter(|_| may_be_bare).map(|it| it.trim_start_matches("name:"));
    let value = item.unwrap_or(line).strip_prefix("image:").or(bare)?;
    plain_name(value.split_whitespace().next()?)
}

/// The words of a `docker run`, any of which may be its image.
fn run_images(line: &str) -> impl Iterator<Item = &str> {
    let call = line.split_once("docker run ").or(line.split_once("podman run "));
    let arguments = call.filter(|(before, _)| !before.contains('#')).map_or("", |(_, it)| it);
    // An option's value, such as `-v data:/var/lib/mysql` or an address, names no image.
    let words = arguments.split_whitespace().filter(|it| !it.contains('=') && !it.contains(":/"));
    words.filter_map(plain_name)
}

fn plain_name(reference: &str) -> Option<&str> {
    reference.trim_matches(['"', '\'', ',', '}']).rsplit('/').next()?.split([':', '@']).next()
}

/// The first plain word that a variable is set to, or has as its default.
fn value(text: &str, variable: &str) -> Option<String> {
    let word = r#"["']?(?:\$\{\w+:?-)?([A-Za-z0-9_-]+)(?:[\s"'},]|$)"#;
    let setting = pattern(&format!(r#"(?m)^[^#\n]*?(?:^|[\s"',]){variable}(?:=|: +){word}"#));
    Some(setting.captures(text)?[1].to_owned())
}
