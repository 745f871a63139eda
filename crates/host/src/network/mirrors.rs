//! The mirrors and certificate authorities that the user's own package tools are set to use.
//!
//! Only the user's variables and files count, never a repository's.

use std::path::{Path, PathBuf};

use donegate_core::policy::{NetworkPolicy, Target};
use reqwest::Url;

use crate::environment::{Environment, variable};

/// A group, the variables that point its tools at a mirror, and where else the user may have.
type Tool = (&'static str, &'static [&'static str], fn(&Environment) -> Option<String>);

const TOOLS: [Tool; 4] = [
    ("pypi", &["PIP_INDEX_URL", "UV_DEFAULT_INDEX"], |host| pip_setting(host, "index-url")),
    ("npm", &["npm_config_registry", "NPM_CONFIG_REGISTRY"], |host| npm_setting(host, "registry")),
    // The sandbox has cargo's own settings already.
    ("crates", &[], cargo_mirror),
    ("go", &["GOPROXY"], |_| None),
];

const AUTHORITY_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
];

/// Adds the mirror of each listed group, and gives the variables that lead there.
pub(super) fn admit(policy: &mut NetworkPolicy, host: &Environment) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for (group, names, in_files) in TOOLS {
        let named = || names.iter().find_map(|name| variable(host, name)).map(str::to_owned);
        let address = policy.has_group(group).then(|| named().or_else(|| in_files(host)));
        let Some((url, target)) = address.flatten().as_deref().and_then(without_login) else {
            continue;
        };
        policy.add_mirror(target);
        variables.extend(names.iter().map(|name| (name.to_string(), url.to_string())));
    }
    variables
}

/// Variables that name a file of certificate authorities, as a company's proxy needs.
pub(super) fn authorities(host: &Environment) -> Vec<(&'static str, PathBuf)> {
    let in_files = [
        ("PIP_CERT", pip_setting(host, "cert")),
        ("NODE_EXTRA_CA_CERTS", npm_setting(host, "cafile")),
    ];
    let named = AUTHORITY_VARIABLES.map(|name| (name, variable(host, name).map(str::to_owned)));
    let files = in_files.into_iter().chain(named);
    let files =
        files.filter_map(|(name, file)| Some((name, Path::new(&file?).canonicalize().ok()?)));
    // One PEM file can hold a client's key beside the certificates.
    files.filter(|(_, file)| read(file).is_some_and(|pem| !pem.contains("PRIVATE KEY"))).collect()
}

fn without_login(address: &str) -> Option<(Url, Target)> {
    // Go takes a list, and cargo puts a kind in front.
    let first = address.split([',', '|']).next()?;
    let mut url = Url::parse(first.strip_prefix("sparse+").unwrap_or(first)).ok()?;
    url.set_username("").and(url.set_password(None)).ok()?;
    let target = Target::new(url.host_str()?, url.port_or_known_default()?)?;
    Some((url, target))
}

fn pip_setting(host: &Environment, key: &str) -> Option<String> {
    let files = [
        variable(host, "PIP_CONFIG_FILE").map(PathBuf::from),
        folder(host, "XDG_CONFIG_HOME", ".config").map(|config| config.join("pip/pip.conf")),
        in_home(host, ".pip/pip.conf"),
        Some("/etc/pip.conf".into()),
    ];
    files.into_iter().flatten().find_map(|file| ini_value(&read(&file)?, key))
}

fn npm_setting(host: &Environment, key: &str) -> Option<String> {
    ini_value(&read(&in_home(host, ".npmrc")?)?, key)
}

fn cargo_mirror(host: &Environment) -> Option<String> {
    let home = folder(host, "CARGO_HOME", ".cargo")?;
    let text = ["config", "config.toml"].iter().find_map(|name| read(&home.join(name)))?;
    let settings: serde_json::Value = toml::from_str(&text).ok()?;
    let name = settings["source"]["crates-io"]["replace-with"].as_str()?;
    let (source, registry) = (&settings["source"][name], &settings["registries"][name]);
    source["registry"].as_str().or(registry["index"].as_str()).map(str::to_owned)
}

fn ini_value(text: &str, key: &str) -> Option<String> {
    let pairs = text.lines().filter_map(|line| line.split_once(['=', ':']));
    let mut values =
        pairs.filter(|(name, _)| name.trim().replace('_', "-").eq_ignore_ascii_case(key));
    values.next_back().map(|(_, value)| value.trim().trim_matches('"').to_owned())
}

fn read(file: &Path) -> Option<String> {
    Some(std::fs::read_to_string(file).ok()?.trim_start_matches('\u{feff}').to_owned())
}

fn in_home(host: &Environment, name: &str) -> Option<PathBuf> {
    Some(Path::new(variable(host, "HOME")?).join(name))
}

fn folder(host: &Environment, name: &str, usual: &str) -> Option<PathBuf> {
    variable(host, name).map(PathBuf::from).or_else(|| in_home(host, usual))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_listed_group_gets_its_mirror_without_the_login() {
        let home = tempfile::tempdir().unwrap();
        for (name, text) in [
            (
                ".config/pip/pip.conf",
                "[global]\r\n# index-url = no\r\nindex_url = https://me:pw@py.example/simple\r\n",
            ),
            (
                ".npmrc",
                "\u{feff}registry=https://js.example:8443/\n//js.example/:_authToken=planted\n",
            ),
            (
                ".cargo/config.toml",
                "source.crates-io.replace-with = 'ours'\nsource.ours.registry = 'sparse+https://rs.example/'",
            ),
        ] {
            let file = home.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        let go = ("GOPROXY".into(), "https://go.example,direct".into());
        let host = Environment::from([("HOME".into(), home.path().into()), go]);
        let mirrors =
            [("py.example", 443), ("js.example", 8443), ("rs.example", 443), ("go.example", 443)];
        let admitted = |group: &str| {
            let mut policy = NetworkPolicy::new([&group.to_owned()]).unwrap();
            let variables = admit(&mut policy, &host);
            (mirrors.map(|(name, port)| policy.lists(&Target::new(name, port).unwrap())), variables)
        };

        assert_eq!(admitted("@registries").0, [true; 4]);
        let (listed, variables) = admitted("@pypi");
        assert_eq!(listed, [true, false, false, false]);
        assert_eq!(variables[0], ("PIP_INDEX_URL".into(), "https://py.example/simple".into()));
    }
}
