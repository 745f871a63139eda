//! Validates a PostgreSQL URL. sqlx ignores unknown options, and by default falls back to plain
//! text.

use std::collections::BTreeMap;
use std::net::IpAddr;

use donegate_core::text::one_line;
use url::Url;

const OPTIONS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "channel_binding",
    "host",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

const BINDING_NEEDS_TLS: &str = "has `channel_binding=require`, which needs TLS. Remove `sslmode`";
const UNKNOWN_BINDING: &str = "needs `require`, `prefer` or `disable` as its `channel_binding`";

pub(super) struct Address {
    /// With only options that the client knows.
    pub(super) url: Url,
    /// Whether `sslmode=verify-full` stands in for `channel_binding=require`.
    pub(super) replaces_binding: bool,
}

impl Address {
    /// The error completes the sentence "The variable …", and quotes no value.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let url = Url::parse(text.trim()).ok();
        let url = url.filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
        let mut url = url.ok_or("must look like postgres://USER:PASSWORD@HOST/DATABASE")?;
        let mut options: BTreeMap<String, String> = url.query_pairs().into_owned().collect();
        if let Some(unknown) = options.keys().find(|key| !OPTIONS.contains(&key.as_str())) {
            let unknown = one_line(unknown, 40);
            return Err(format!("has the unknown option `{unknown}`. Use {}", OPTIONS.join(", ")));
        }
        let mut mode = options.remove("sslmode").map(|mode| mode.to_lowercase());
        // sqlx has no channel binding. Verifying the certificate proves the server's identity too.
        let binding = options.remove("channel_binding").map(|it| it.to_lowercase());
        let replaces_binding = match (binding.as_deref(), mode.as_deref()) {
            (None | Some("prefer" | "disable"), _) => false,
            (Some("require"), Some("disable")) => return Err(BINDING_NEEDS_TLS.into()),
            (Some("require"), _) => true,
            _ => return Err(UNKNOWN_BINDING.into()),
        };
        if replaces_binding || (mode.is_none() && trusts_system(&options)) {
            mode = Some("verify-full".into());
        }
        let verifies = mode.as_ref().is_some_and(|it| it.starts_with("verify-"));
        if options.contains_key("sslrootcert") && !verifies {
            let cause = "has `sslrootcert`, which only `sslmode=verify-full` or `verify-ca` uses";
            return Err(cause.into());
        }
        if trusts_system(&options) {
            options.remove("sslrootcert");
        }
        let host = options.get("host").map_or(url.host_str().unwrap_or_default(), String::as_str);
        if !is_local(host) && mode.is_none() {
            return Err(
                "names another machine. Add `?sslmode=verify-full`, or `?sslmode=disable` \
                        to send it everything in the clear"
                    .into(),
            );
        }
        options.extend(mode.map(|mode| ("sslmode".into(), mode)));
        url.query_pairs_mut().clear().extend_pairs(&options);
        Ok(Self { url, replaces_binding })
    }
}

/// sqlx trusts the system's authorities anyway, and would read `system` as a file name.
fn trusts_system(options: &BTreeMap<String, String>) -> bool {
    options.get("sslrootcert").is_some_and(|it| it == "system")
}

fn is_local(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.to_lowercase().starts_with("%2f")
        || host.starts_with('/')
        || ["", "localhost"].contains(&host)
        || address.is_ok_and(|it| it.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(rest: &str) -> Result<String, String> {
        Address::parse(&format!("postgres://{rest}")).map(|it| it.url.query().unwrap().into())
    }

    #[test]
    fn plain_text_to_another_machine_is_never_a_default_or_a_slip() {
        for fine in [
            "u:p@127.0.0.1/d",
            "[::1]:5/d",
            "localhost/d",
            "/d?host=/run/postgresql",
            "db.example/d?sslmode=disable",
            "db.example/d?sslmode=verify-full&sslrootcert=ca.pem",
        ] {
            assert!(options(fine).is_ok(), "{fine}");
        }
        for (wrong, words) in [
            ("db.example/d", "another machine"),
            ("db.example/d?channel_binding=prefer", "another machine"),
            ("localhost/d?host=db.example", "another machine"),
            ("db.example/d?ssl_mode=require", "`ssl_mode`"),
            ("db.example/d?sslmode=require&sslrootcert=ca.pem", "verify-full"),
            ("db.example/d?sslmode=disable&channel_binding=require", "needs TLS"),
            ("db.example/d?channel_binding=planted", "`prefer`"),
            ("localhost/d?sslpassword=planted", "`sslpassword`"),
        ] {
            let cause = options(wrong).unwrap_err();
            assert!(cause.contains(words) && !cause.contains("planted"), "{cause}");
        }
    }

    #[test]
    fn a_hosted_url_has_its_server_verified() {
        for (hosted, mode) in [
            ("sslmode=require&channel_binding=require", "verify-full"),
            ("channel_binding=REQUIRE", "verify-full"),
            ("sslrootcert=system", "verify-full"),
            ("sslmode=require&channel_binding=prefer", "require"),
        ] {
            assert_eq!(options(&format!("db.example/d?{hosted}")), Ok(format!("sslmode={mode}")));
        }
    }
}
