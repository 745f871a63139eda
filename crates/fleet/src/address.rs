//! Temporal's address and credentials, from the environment.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use donegate_host::environment::Environment;
use temporalio_client::errors::ClientConnectError;
use temporalio_client::{
    Client, ClientOptions, ClientTlsOptions, ConnectionOptions, GrpcCompression, TlsOptions,
};
use url::Url;

use crate::error::{FleetError, root_cause};

const VARIABLE: &str = "DONEGATE_TEMPORAL";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A bundle of all public authorities has a quarter of a MiB.
const MAX_PEM_BYTES: u64 = 4 << 20;

pub(crate) struct Address {
    url: Url,
    namespace: String,
    tls: Option<TlsOptions>,
    api_key: Option<String>,
}

impl Address {
    pub(crate) fn of(env: &Environment) -> Result<Option<Self>, FleetError> {
        let text = |suffix: &str| {
            let value = env.get(OsStr::new(&format!("{VARIABLE}{suffix}")))?.to_string_lossy();
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let refuse = |cause: &str| FleetError::Setting(format!("{VARIABLE}{cause}"));
        let pem = |suffix: &str| {
            let Some(path) = text(suffix) else { return Ok(None) };
            match read_pem(&path) {
                Ok(pem) => match pem.find("-----BEGIN ") {
                    Some(start) => Ok(Some(pem.as_bytes()[start..].to_vec())),
                    None => Err(refuse(&format!("{suffix} names a file that is not PEM"))),
                },
                // The error omits the value, which may be the key itself.
                Err(error) => Err(refuse(&format!("{suffix} must name a PEM file: {error}"))),
            }
        };
        let Some(place) = text("") else { return Ok(None) };
        let (authority, api_key) = (pem("_CA")?, text("_API_KEY"));
        let identity = match (pem("_CERT")?, pem("_KEY")?) {
            (Some(cert), Some(key)) => {
                Some(ClientTlsOptions::builder().client_cert(cert).client_private_key(key).build())
            }
            (None, None) => None,
            _ => return Err(refuse("_CERT and DONEGATE_TEMPORAL_KEY go together. Set both")),
        };
        let needs_tls = authority.is_some() || identity.is_some() || api_key.is_some();
        let url = match (place.contains("://"), needs_tls) {
            (true, _) => place,
            (false, true) => format!("https://{place}"),
            (false, false) => format!("http://{place}"),
        };
        let is_plain = |url: &Url| url.path() == "/" && !url.authority().contains('@');
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.filter(is_plain);
        let url = url.ok_or_else(|| refuse(" must look like HOST:PORT or https://HOST:PORT"))?;
        if needs_tls && url.scheme() == "http" {
            return Err(refuse(" begins with http://, but keys and certificates need https://"));
        }
        let tls = TlsOptions::builder().maybe_server_root_ca_cert(authority);
        let tls = (url.scheme() == "https").then(|| tls.maybe_client_tls_options(identity).build());
        let namespace = text("_NAMESPACE").unwrap_or_else(|| "default".into());
        Ok(Some(Self { url, namespace, tls, api_key }))
    }

    pub(crate) async fn connect(self) -> Result<Client, FleetError> {
        let place = self.url.origin().ascii_serialization();
        let machine = rustix::system::uname();
        let options = ConnectionOptions::new(self.url)
            .identity(format!("{}@{}", std::process::id(), machine.nodename().to_string_lossy()))
            .maybe_tls_options(self.tls)
            .maybe_api_key(self.api_key)
            .connect_timeout(CONNECT_TIMEOUT)
            // Ids are too short to gain from it.
            .grpc_compression(GrpcCompression::None)
            .build();
        let client = Client::connect(options, ClientOptions::new(self.namespace).build()).await;
        client.map_err(|error| {
            let cause = match &error {
                ClientConnectError::SystemInfoCallError(status) => root_cause(status),
                error => root_cause(error),
            };
            FleetError::Unreachable { place, cause }
        })
    }
}

fn read_pem(path: &str) -> io::Result<String> {
    let mut pem = String::new();
    if File::open(path)?.take(MAX_PEM_BYTES + 1).read_to_string(&mut pem)? as u64 > MAX_PEM_BYTES {
        return Err(io::Error::other(format!(
            "it is over the limit of {} MiB",
            MAX_PEM_BYTES >> 20
        )));
    }
    Ok(pem)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<String, String> {
        let named = |(suffix, value): &(&str, &str)| {
            (format!("{VARIABLE}{suffix}").into(), (*value).into())
        };
        let address = Address::of(&variables.iter().map(named).collect());
        let address = address.map_err(|error| error.to_string())?.unwrap();
        assert_eq!(address.tls.is_some(), address.url.scheme() == "https");
        Ok(address.url.into())
    }

    #[test]
    fn a_key_never_travels_in_the_clear() {
        assert_eq!(read(&[("", " temporal:7233\r")]).unwrap(), "http://temporal:7233/");
        let key = ("_API_KEY", "planted");
        assert_eq!(read(&[("", "temporal:7233"), key]).unwrap(), "https://temporal:7233/");
        assert!(read(&[("", "http://temporal:7233"), key]).unwrap_err().contains("need https://"));
    }

    #[test]
    fn a_wrong_variable_is_named_and_its_value_is_not() {
        for place in ["grpc://temporal", "me:planted@temporal:7233", "temporal:port", "a:1/b"] {
            let refusal = read(&[("", place)]).unwrap_err();
            assert!(refusal.starts_with("DONEGATE_TEMPORAL must") && !refusal.contains("planted"));
        }
        let refusal = read(&[("", "temporal:7233"), ("_KEY", "planted")]).unwrap_err();
        assert!(refusal.starts_with("DONEGATE_TEMPORAL_KEY must") && !refusal.contains("planted"));
    }

    #[test]
    fn a_certificate_with_no_end_is_refused() {
        let refusal = read(&[("", "temporal:7233"), ("_CA", "/dev/zero")]).unwrap_err();
        assert!(refusal.ends_with("over the limit of 4 MiB"), "{refusal}");
    }
}
