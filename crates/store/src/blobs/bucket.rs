//! An S3 bucket or a shared folder, behind blocking calls.

use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use donegate_core::text::one_line;
use donegate_host::environment::{Environment, variable};
use donegate_host::http::{Route, address, is_loopback, root_cause};
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::client::{HttpClient, HttpConnector};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ClientOptions, Error, RetryConfig};
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt};
use tokio::runtime::Runtime;
use url::Url;

use super::remote::{Failure, Object, Objects, Remote, URL};

const RETRY_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_mins(1);
/// A larger object goes in parts, and so this bounds the memory of an upload.
const PART: u64 = 8 << 20;

/// A separate runtime for sockets and timers, since the caller's may be the one that is blocked.
static TRANSFERS: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).thread_name("objects").enable_all().build()
});

struct Bucket {
    store: Box<dyn ObjectStore>,
    runtime: &'static Runtime,
}

pub(super) fn open(text: &str, env: &Environment) -> Result<Remote, String> {
    // The value is not quoted, since it may hold a secret.
    let malformed = || {
        format!(
            "{URL} must be s3://BUCKET/PREFIX or file:///FOLDER, with no user, port or query. The endpoint and the keys go in AWS_* variables"
        )
    };
    let is_plain = |url: &Url| {
        url.username().is_empty()
            && [url.password(), url.query(), url.fragment()] == [None; 3]
            && url.port().is_none()
    };
    let url = Url::parse(text).ok().filter(is_plain).ok_or_else(malformed)?;
    let runtime = TRANSFERS.as_ref().map_err(|error| format!("cannot use {URL}: {error}"))?;
    let mut name = url.as_str().trim_end_matches('/').to_owned();
    let (store, folder): (Box<dyn ObjectStore>, _) = match (url.scheme(), url.host_str()) {
        ("s3", Some(bucket)) => {
            let prefix = Key::from_url_path(url.path()).map_err(|_| malformed())?;
            let (builder, endpoint) = s3(env)?;
            name.extend(endpoint.map(|it| format!(" at {}", it.as_str().trim_end_matches('/'))));
            let built = builder.with_bucket_name(bucket).build();
            let built = built.map_err(|error| format!("{error}. Correct the AWS_* variables"))?;
            (Box::new(PrefixStore::new(built, prefix)), None)
        }
        ("file", None) if text.starts_with("file:///") => {
            let folder = url.to_file_path().map_err(|()| malformed())?;
            (Box::new(shared_folder(&folder)?), Some(folder))
        }
        _ => return Err(malformed()),
    };
    Ok(Remote { objects: Box::new(Bucket { store, runtime }), name, folder })
}

fn shared_folder(folder: &Path) -> Result<LocalFileSystem, String> {
    let unusable = |cause| format!("cannot use {}: {cause}. Correct {URL}", folder.display());
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.map_err(|error| unusable(error.to_string()))?;
    let store = LocalFileSystem::new_with_prefix(folder).map_err(|it| unusable(it.to_string()))?;
    Ok(store.with_fsync(true).with_automatic_cleanup(true))
}

/// Also returns the endpoint, if it is not Amazon's.
fn s3(env: &Environment) -> Result<(AmazonS3Builder, Option<Url>), String> {
    require_credentials(env)?;
    let mut builder = AmazonS3Builder::new();
    for name in env.keys().filter_map(|name| name.to_str()).filter(|it| it.starts_with("AWS_")) {
        if let (Ok(key), Some(value)) = (name.to_ascii_lowercase().parse(), variable(env, name)) {
            builder = builder.with_config(key, value);
        }
    }
    let endpoint = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]
        .into_iter()
        .find_map(|name| Some(address(name, variable(env, name)?, "https://s3.example.com")));
    let endpoint = endpoint.transpose().map_err(|error| error.to_string())?;
    if let Some(url) = &endpoint {
        if url.scheme() == "http" && !is_loopback(url) && !is(env, "AWS_ALLOW_HTTP", "true") {
            return Err(format!(
                "{url} would get your code without TLS. Use https, or set AWS_ALLOW_HTTP=true"
            ));
        }
        builder = builder.with_endpoint(url.as_str().trim_end_matches('/'));
    }
    let amazon = Url::parse("https://s3.amazonaws.com").map_err(|error| error.to_string())?;
    let ca_file = variable(env, "AWS_CA_BUNDLE").map(Path::new);
    let route = Route { url: endpoint.as_ref().unwrap_or(&amazon), proxy: None, ca_file };
    let client = reqwest::Client::builder().http1_only().read_timeout(READ_TIMEOUT);
    let client = route.client(client, env, &mut Vec::new());
    let client = client.map_err(|error| error.to_string().replace("ca_file", "AWS_CA_BUNDLE"))?;
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..Default::default() };
    let retry = RetryConfig { backoff, max_retries: 200, retry_timeout: RETRY_TIMEOUT };
    Ok((builder.with_http_connector(Connector(client)).with_retry(retry), endpoint))
}

fn is(env: &Environment, name: &str, value: &str) -> bool {
    variable(env, name).is_some_and(|it| it.eq_ignore_ascii_case(value))
}

/// With no credentials, `object_store` would query the instance metadata address.
fn require_credentials(env: &Environment) -> Result<(), String> {
    let sources: [&[&str]; 4] = [
        &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
        &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
        &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
        &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
    ];
    let is_whole = |names: &&[&str]| names.iter().all(|name| variable(env, name).is_some());
    if sources.iter().any(is_whole) || is(env, "AWS_EC2_METADATA_DISABLED", "false") {
        return Ok(());
    }
    Err(format!(
        "there are no credentials for {URL}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_EC2_METADATA_DISABLED=false to use this instance's role"
    ))
}

/// The library's own client would follow redirects, and take its proxy from the process.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl Bucket {
    fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        let _serving = self.runtime.enter();
        // A task that has used up its Tokio budget would otherwise never be woken.
        futures::executor::block_on(tokio::task::unconstrained(work))
    }
}

impl Objects for Bucket {
    fn has(&self, key: &str) -> Result<bool, Failure> {
        Ok(found(self.wait(self.store.head(&key.into())))?.is_some())
    }

    fn put(&self, key: &str, content: &mut dyn Read) -> Result<(), Failure> {
        let (key, first) = (Key::from(key), part_of(content)?);
        self.wait(async {
            if (first.len() as u64) < PART {
                return Ok(self.store.put(&key, first.into()).await.map(drop)?);
            }
            let mut upload = self.store.put_multipart(&key).await?;
            let sent = send_parts(&mut *upload, first, content).await;
            if sent.is_err() {
                let _ = upload.abort().await;
            }
            sent
        })
    }

    fn get(&self, key: &str, to: &mut dyn Write) -> Result<bool, Failure> {
        self.wait(async {
            let Some(object) = found(self.store.get(&key.into()).await)? else { return Ok(false) };
            let mut pieces = object.into_stream();
            while let Some(piece) = pieces.try_next().await? {
                to.write_all(&piece).map_err(Failure::Disk)?;
            }
            Ok(true)
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<Object>, Failure> {
        let _serving = self.runtime.enter();
        let objects = self.store.list(Some(&folder.into())).map_ok(|it| Object {
            key: it.location.to_string(),
            size: it.size,
            modified: UNIX_EPOCH + Duration::from_secs(it.last_modified.timestamp().unsigned_abs()),
        });
        Ok(self.wait(objects.try_collect::<Vec<_>>())?)
    }

    fn remove(&self, keys: &[String]) -> Result<(), Failure> {
        let keys = Vec::from_iter(keys.iter().map(|key| Ok(Key::from(key.as_str()))));
        self.wait(async {
            let mut outcomes = self.store.delete_stream(futures::stream::iter(keys).boxed());
            while let Some(outcome) = outcomes.next().await {
                found(outcome)?;
            }
            Ok(())
        })
    }
}

fn part_of(content: &mut dyn Read) -> Result<Vec<u8>, Failure> {
    let mut part = Vec::new();
    content.take(PART).read_to_end(&mut part).map_err(Failure::Disk)?;
    Ok(part)
}

async fn send_parts(
    upload: &mut dyn MultipartUpload,
    mut part: Vec<u8>,
    rest: &mut dyn Read,
) -> Result<(), Failure> {
    while !part.is_empty() {
        upload.put_part(part.into()).await?;
        part = part_of(rest)?;
    }
    Ok(upload.complete().await.map(drop)?)
}

fn found<T>(answer: object_store::Result<T>) -> Result<Option<T>, Failure> {
    match answer {
        Err(Error::NotFound { .. }) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let advice = match error {
            Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => {
                "Check the AWS_* credentials, and their rights to get, put, list and delete"
            }
            Error::NotFound { .. } => "Create the bucket, or correct DONEGATE_BLOBS_URL",
            _ => "Check that it is up and that its certificate is trusted, and try again",
        };
        Self::Store { cause: without_body(&root_cause(&error)), advice }
    }
}

/// S3's XML can quote the request, with its token. Only the code is kept.
fn without_body(text: &str) -> String {
    let (start, body) = text.split_once('<').unwrap_or((text, ""));
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
    one_line(format!("{start}{}", code.unwrap_or_default()).trim_end_matches([':', ' ']), 300)
}
