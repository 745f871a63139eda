//! rustup's toolchains, and cargo's home without its credentials.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::machine::{Machine, Need, name_of};

/// The settings that say where crates came from and how to link. Without the first, cargo would
/// not recognise its own cache.
const KEPT_SETTINGS: [&str; 4] = ["source", "registries", "target", "alias"];

pub(super) fn homes(machine: &dyn Machine) -> Vec<Need> {
    let Some(cargo) = machine.which("cargo") else { return Vec::new() };
    // cargo may have been installed for a user whose home is not `HOME`.
    let installed = cargo.ancestors().nth(2).filter(|folder| name_of(folder) == ".cargo");
    let locate = |variable: &str, name: &str| {
        let beside_cargo = installed.map(|it| it.with_file_name(name));
        let places = [machine.folder(variable), machine.in_home(name), beside_cargo];
        places.into_iter().flatten().find(|folder| machine.is_folder(folder))
    };
    let rustup = locate("RUSTUP_HOME", ".rustup").map(|home| rustup(machine, home));
    let cargo = locate("CARGO_HOME", ".cargo").and_then(|home| cargo_home(machine, home));
    rustup.into_iter().chain(cargo).collect()
}

fn rustup(machine: &dyn Machine, home: PathBuf) -> Need {
    let mut needs = vec![
        Need::Watch(home.join("settings.toml")),
        Need::Set("RUSTUP_HOME", home.clone().into()),
        Need::Set("RUSTUP_AUTO_INSTALL", "0".into()),
        Need::Pass("RUSTUP_TOOLCHAIN"),
    ];
    for toolchain in machine.entries(&home.join("toolchains")) {
        // A toolchain made by `rustup toolchain link` lies elsewhere.
        needs.extend([Need::Watch(toolchain.join("bin/rustc")), Need::Show(toolchain)]);
    }
    Need::Show(home).then(needs)
}

fn cargo_home(machine: &dyn Machine, home: PathBuf) -> Option<Need> {
    let mut needs =
        vec![Need::Set("CARGO_HOME", home.clone().into()), Need::Show(home.join("bin"))];
    needs.extend(["registry", "git"].map(|cache| Need::Cache(home.join(cache))));
    if let Some(mut settings) = settings(machine, &home) {
        settings.retain(|key, _| KEPT_SETTINGS.contains(&key));
        drop_credentials(&mut settings);
        needs.push(Need::File(machine.real_path(&home)?.join("config.toml"), settings.to_string()));
    }
    // The home itself is an empty folder of the sandbox's own, since cargo writes its locks there.
    Some(Need::Scratch(home, "cargo").then(needs))
}

fn settings(machine: &dyn Machine, home: &Path) -> Option<Table> {
    ["config", "config.toml"].iter().find_map(|name| machine.read(&home.join(name)))?.parse().ok()
}

pub(super) fn mirror(machine: &dyn Machine) -> Option<String> {
    let settings = settings(machine, &machine.folder_or("CARGO_HOME", ".cargo")?)?;
    let field =
        |table: &str, name: &str, key: &str| settings.get(table)?.get(name)?.get(key)?.as_str();
    let name = field("source", "crates-io", "replace-with")?;
    field("source", name, "registry").or(field("registries", name, "index")).map(str::to_owned)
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
