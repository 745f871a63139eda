//! The mirrors and certificate authorities that the user's own package tools are set to use.
//!
//! Only the user's variables and files count, never a repository's.

use std::path::{Path, PathBuf};

use donegate_core::policy::{NetworkPolicy, Target};
use donegate_ecosystems::facts;
use reqwest::Url;

use crate::environment::{Environment, variable};
use crate::toolchains::LocalMachine;

/// Adds the mirror of each listed group, and gives the variables that lead there.
pub(super) fn admit(policy: &mut NetworkPolicy, host: &Environment) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for registry in facts(|it| it.registries) {
        let (names, in_files) = (registry.mirror_variables, registry.configured_mirror);
        let named = || names.iter().find_map(|name| variable(host, name)).map(str::to_owned);
        let address = policy
            .has_group(registry.group.name)
            .then(|| named().or_else(|| in_files(&LocalMachine(host))));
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
    let in_files = facts(|it| it.registries).filter_map(|it| {
        Some((
            *it.certificate_variables.first()?,
            (it.configured_certificates)(&LocalMachine(host)),
        ))
    });
    let names = facts(|it| it.registries).flat_map(|it| it.certificate_variables);
    let names = names.chain(&["SSL_CERT_FILE", "CURL_CA_BUNDLE"]);
    let named = names.map(|name| (*name, variable(host, name).map(str::to_owned)));
    let files = in_files.chain(named);
    let files =
        files.filter_map(|(name, file)| Some((name, Path::new(&file?).canonicalize().ok()?)));
    // One PEM file can hold a client's key beside the certificates.
    files
        .filter(|(_, file)| {
            std::fs::read_to_string(file).is_ok_and(|pem| !pem.contains("PRIVATE KEY"))
        })
        .collect()
}

fn without_login(address: &str) -> Option<(Url, Target)> {
    // Go takes a list, and cargo puts a kind in front.
    let first = address.split([',', '|']).next()?;
    let mut url = Url::parse(first.strip_prefix("sparse+").unwrap_or(first)).ok()?;
    url.set_username("").and(url.set_password(None)).ok()?;
    let target = Target::new(url.host_str()?, url.port_or_known_default()?)?;
    Some((url, target))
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
            let mut policy =
                NetworkPolicy::new([&group.to_owned()], &donegate_ecosystems::host_groups())
                    .unwrap();
            let variables = admit(&mut policy, &host);
            (mirrors.map(|(name, port)| policy.lists(&Target::new(name, port).unwrap())), variables)
        };

        assert_eq!(admitted("@registries").0, [true; 4]);
        let (listed, variables) = admitted("@pypi");
        assert_eq!(listed, [true, false, false, false]);
        assert_eq!(variables[0], ("PIP_INDEX_URL".into(), "https://py.example/simple".into()));
    }
}
