//! The commands and variables of a `[services.NAME]` table.

mod named;

use std::time::Duration;

use donegate_core::settings::{CommandLine, ServicePreset, ServiceSettings, Settings};

pub use named::{NamedService, detect_services};

/// A preset's data is made once, in the home folder that a set-up leaves to later sandboxes. Each
/// start works on a copy of it.
const STEPS: &str = r#"set -e
seed=$HOME/.donegate-services/$0 script=$2
step() { SERVICE_DATA=$2 sh -c "$script" service "$1"; }
if [ "$1" != ready ] && [ ! -d "$seed" ]; then
  mkdir -p "${seed%/*}" && rm -rf "$seed.new" && step prepare "$seed.new" && mv "$seed.new" "$seed"
fi
if [ "$1" = start ]; then rm -rf "/tmp/service-$0" && cp -R "$seed" "/tmp/service-$0"; fi
[ "$1" = prepare ] || step "$1" "/tmp/service-$0""#;

pub struct Service {
    pub name: String,
    /// Makes later starts quicker.
    pub prepare: Option<CommandLine>,
    pub start: CommandLine,
    pub ready: Option<CommandLine>,
    pub timeout: Duration,
    /// For every command in the sandbox.
    pub variables: Vec<(String, String)>,
}

/// A preset's script, and its usual port, user and database.
fn usual(preset: ServicePreset) -> (&'static str, u16, &'static str, &'static str) {
    match preset {
        ServicePreset::Postgres => (include_str!("postgres.sh"), 5432, "postgres", "postgres"),
        ServicePreset::Mysql | ServicePreset::Mariadb => {
            (include_str!("mysql.sh"), 3306, "root", "test")
        }
        ServicePreset::Redis => (include_str!("redis.sh"), 6379, "", ""),
    }
}

impl Service {
    /// Presets come first, since a project's own server may need them.
    pub fn all(settings: &Settings) -> Vec<Self> {
        let all = settings.services.iter().filter_map(|(name, service)| Self::of(name, service));
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|service| service.prepare.is_none());
        all
    }

    pub fn port_of(settings: &ServiceSettings) -> Option<u16> {
        settings.preset.map(|preset| settings.port.unwrap_or(usual(preset).1))
    }

    fn of(name: &str, settings: &ServiceSettings) -> Option<Self> {
        let (name, timeout, own) = (name.to_owned(), settings.timeout, settings.env.clone());
        let Some(preset) = settings.preset else {
            let (start, ready) = (settings.command.clone()?, settings.ready.clone());
            return Some(Self {
                name,
                prepare: None,
                start,
                ready,
                timeout,
                variables: own.into_iter().collect(),
            });
        };
        let (script, port, user, database) = usual(preset);
        let port = settings.port.unwrap_or(port).to_string();
        let user = settings.user.as_deref().unwrap_or(user);
        let database = settings.database.as_deref().unwrap_or(database);
        let step = |step: &str| {
            let values = [("PORT", port.as_str()), ("USER", user), ("DATABASE", database)];
            let values = values.map(|(key, value)| format!("SERVICE_{key}={value}"));
            let shell = ["sh", "-c", STEPS, &name, step, script].map(String::from);
            CommandLine::Argv(["env".to_owned()].into_iter().chain(values).chain(shell).collect())
        };
        let variables = variables(preset, &port, user, database).chain(own).collect();
        let (prepare, start) = (Some(step("prepare")), step("start"));
        let ready = settings.ready.clone().or(Some(step("ready")));
        Some(Self { name, prepare, start, ready, timeout, variables })
    }
}

fn variables(
    preset: ServicePreset,
    port: &str,
    user: &str,
    database: &str,
) -> impl Iterator<Item = (String, String)> + use<> {
    let (host, url) =
        ("127.0.0.1", |scheme: &str| format!("{scheme}://{user}@127.0.0.1:{port}/{database}"));
    let (name, url, others) = match preset {
        ServicePreset::Postgres => {
            let others = vec![
                ("PGHOST", host),
                ("PGPORT", port),
                ("PGUSER", user),
                ("PGDATABASE", database),
            ];
            ("DATABASE_URL", url("postgresql"), others)
        }
        ServicePreset::Mysql | ServicePreset::Mariadb => {
            let place = [("MYSQL_HOST", host), ("MYSQL_TCP_PORT", port), ("MYSQL_PORT", port)];
            let login = [("MYSQL_USER", user), ("MYSQL_DATABASE", database)];
            ("DATABASE_URL", url("mysql"), [&place[..], &login].concat())
        }
        ServicePreset::Redis => (
            "REDIS_URL",
            format!("redis://{host}:{port}/0"),
            vec![("REDIS_HOST", host), ("REDIS_PORT", port)],
        ),
    };
    let others = others.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
    Vec::from_iter([(name.to_owned(), url)].into_iter().chain(others)).into_iter()
}
