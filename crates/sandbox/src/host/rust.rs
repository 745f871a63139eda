//! Rust: rustup's toolchains, and cargo's home without its credentials.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::search::{Search, entries, name_of};
use crate::protocol::Mount;

/// The settings that say where crates came from and how to link. Without the first, cargo would
/// not recognise its own cache.
const KEPT_SETTINGS: [&str; 4] = ["source", "registries", "target", "alias"];

pub(super) fn find(search: &mut Search) {
    let Some(cargo) = search.which("cargo") else { return };
    // Where cargo was installed for a user whose home is not `HOME`.
    let installed = cargo.ancestors().nth(2).filter(|folder| name_of(folder) == ".cargo");
    let locate = |search: &Search, variable: &str, name: &str| {
        let places = [
            search.folder(variable),
            search.in_home(name),
            installed.map(|it| it.with_file_name(name)),
        ];
        places.into_iter().flatten().find(|folder| folder.is_dir())
    };
    if let Some(home) = locate(search, "RUSTUP_HOME", ".rustup") {
        rustup(search, home);
    }
    if let Some(home) = locate(search, "CARGO_HOME", ".cargo") {
        cargo_home(search, &home);
    }
    // Else cargo asks for a newer index, and fails where the cache would have done.
    search.set("CARGO_NET_OFFLINE", "true");
}

fn rustup(search: &mut Search, home: PathBuf) {
    if !search.show(&home) {
        return;
    }
    for toolchain in entries(home.join("toolchains")) {
        // One made by `rustup toolchain link` lies elsewhere.
        search.show(&toolchain);
        search.witness(toolchain.join("bin/rustc"));
    }
    search.witness(home.join("settings.toml"));
    search.set("RUSTUP_HOME", home);
    search.set("RUSTUP_AUTO_INSTALL", "0");
    search.pass(&["RUSTUP_TOOLCHAIN"]);
}

fn cargo_home(search: &mut Search, home: &Path) {
    let Ok(real) = home.canonicalize() else { return };
    // An empty folder of the sandbox's own, since cargo writes its locks here.
    search.mount(home, Mount::Scratch("cargo".into()));
    search.set("CARGO_HOME", home);
    search.show(&home.join("bin"));
    for cache in ["registry", "git"] {
        search.mount(&home.join(cache), Mount::Cache);
    }
    let text = ["config", "config.toml"]
        .iter()
        .find_map(|name| std::fs::read_to_string(home.join(name)).ok());
    if let Some(mut settings) = text.and_then(|text| text.parse::<Table>().ok()) {
        settings.retain(|key, _| KEPT_SETTINGS.contains(&key));
        drop_credentials(&mut settings);
        search.host.mounts.insert(real.join("config.toml"), Mount::File(settings.to_string()));
    }
}

fn drop_credentials(table: &mut Table) {
    table.retain(|key, value| match value {
        _ if ["token", "secret-key", "credential-provider"].contains(&key) => false,
        Value::String(text) => !has_user(text),
        Value::Table(inner) => {
            drop_credentials(inner);
            true
        }
        _ => true,
    });
}

/// Whether the text is a web address with a name or password in it.
fn has_user(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, rest)| {
        scheme.contains("http") && rest.split('/').next().is_some_and(|host| host.contains('@'))
    })
}
