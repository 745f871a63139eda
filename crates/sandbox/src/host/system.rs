//! The operating system's own folders.

use std::path::{Path, PathBuf};

use super::search::{Search, entries, name_of};
use crate::protocol::Mount;

#[rustfmt::skip]
const FOLDERS: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store",
    "/sys/devices/system/cpu",
];

/// What programs need of `/etc`. The rest describes this machine, and may hold its secrets.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "alternatives", "ca-certificates", "crypto-policies", "debian_version", "fonts", "ld.so.cache",
    "ld.so.conf", "ld.so.conf.d", "ld-musl*", "locale.alias", "localtime", "magic", "mime.types",
    "os-release", "pki/ca-trust", "pki/tls/cert.pem", "pki/tls/certs", "protocols", "services",
    "ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf", "terminfo", "timezone",
];

pub(super) fn find(search: &mut Search) {
    let (names, mut settings) =
        ([SETTINGS, &search.known.system_settings].concat(), entries("/etc"));
    let starts = Vec::from_iter(names.iter().filter_map(|name| name.strip_suffix('*')));
    settings.retain(|path| starts.iter().any(|start| name_of(path).starts_with(start)));
    settings.extend(names.iter().map(|name| Path::new("/etc").join(name)));
    for path in FOLDERS.iter().map(PathBuf::from).chain(settings) {
        search.mount(&path, Mount::System);
    }
    search.watch("/etc/ld.so.cache".into());
    search.set("LANG", "C.UTF-8");
    search.pass(&["LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "TZ"]);
}
