//! The operating system's own folders.

use std::path::{Path, PathBuf};

use super::search::{Search, entries, name_of};
use crate::protocol::Mount;

const FOLDERS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/gnu/store",
    "/sys/devices/system/cpu",
];

/// What programs need of `/etc`. The rest describes this machine, and may hold its secrets.
const SETTINGS: &[&str] = &[
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "debian_version",
    "fonts",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "locale.alias",
    "localtime",
    "magic",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "os-release",
    "perl",
    "php",
    "pki/ca-trust",
    "pki/java",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "protocols",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
    "timezone",
];
const VERSIONED_SETTINGS: [&str; 3] = ["java", "ld-musl", "python"];

/// Where npm keeps the machine's registry token when node is installed in `/usr`.
const CREDENTIALS: [&str; 2] = ["/usr/etc/npmrc", "/usr/local/etc/npmrc"];

pub(super) fn find(search: &mut Search) {
    let settings = SETTINGS.iter().map(|name| Path::new("/etc").join(name));
    let versioned = entries("/etc")
        .into_iter()
        .filter(|path| VERSIONED_SETTINGS.iter().any(|start| name_of(path).starts_with(start)));
    for path in FOLDERS.iter().map(PathBuf::from).chain(settings).chain(versioned) {
        search.mount(&path, Mount::System);
    }
    search.host.masked.extend(CREDENTIALS.map(PathBuf::from));
    search.witness("/etc/ld.so.cache".into());
    search.set("LANG", "C.UTF-8");
    search.pass(&["LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "TZ"]);
}
