//! The store's promises, each on SQLite and on PostgreSQL.

#![allow(clippy::unwrap_used)]

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use donegate_core::run::{Input, Status, Steering, Worker};
use donegate_core::settings::{CommandLine, Settings};
use donegate_host::environment::Environment;
use donegate_runtime::driver::Options;
use donegate_runtime::runs::{RunError, Runs};
use donegate_store::database::{Schema, URL_VARIABLE};
use donegate_store::{Filter, Log, Store, StoreError};
use donegate_testkit::{Part, Parts};
use tempfile::TempDir;

static POSTGRES: LazyLock<Parts> = LazyLock::new(|| Parts::start(&[Part::Postgres]));

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::Place::new(None)).await;
            })*
        }
        mod postgres {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::Place::new(Some(stringify!($test)))).await;
            })*
        }
    };
}

on_both! {
    processes_that_start_together_share_the_tables,
    one_owner_at_a_time_and_the_last_is_fenced,
    a_letter_is_logged_once,
    pages_hold_every_match_once,
    a_submitted_run_is_due_until_it_ends,
    a_newer_format_is_refused,
}

struct Place {
    home: TempDir,
    env: Environment,
}

impl Place {
    fn new(database: Option<&str>) -> Self {
        // Characters that mean something in a URL.
        let home = tempfile::Builder::new().prefix("é 100%41?#").tempdir().unwrap();
        let mut env = Environment::new();
        if let Some(name) = database {
            env.insert(URL_VARIABLE.into(), POSTGRES.new_database(name).into());
            let blobs = POSTGRES.folder().join(format!("blobs-{name}"));
            std::fs::create_dir(&blobs).unwrap();
            env.insert("DONEGATE_BLOBS_URL".into(), format!("file://{}", blobs.display()).into());
        }
        Self { home, env }
    }

    async fn store(&self) -> Store {
        Store::open(self.home.path(), &self.env).await.unwrap()
    }

    async fn runs(&self) -> Runs {
        Runs::open(self.home.path(), self.env.clone()).await.unwrap()
    }
}

fn settings(repo: &str, submitter: Option<&str>) -> Settings {
    let (goal, submitter) = ("Fix \0 it".into(), submitter.map(Into::into));
    let mut settings = Settings { goal, repo: repo.into(), submitter, ..Settings::default() };
    settings.agent.command = Some(CommandLine::Shell("true".into()));
    settings.verify.command = settings.agent.command.clone();
    settings
}

async fn started(store: &Store, settings: Settings) -> Log {
    let mut log = store.begin().unwrap();
    let (version, worker) = ("0".into(), Worker::Command);
    log.commit([Input::Start { version, worker, settings: settings.into() }]).await.unwrap();
    log
}

fn broke() -> Input {
    Input::Broke { message: "no".into() }
}

async fn processes_that_start_together_share_the_tables(place: Place) {
    let stores = futures::future::join_all((0..6).map(|_| place.store())).await;
    let id = started(&stores[0], settings("/a", None)).await.close().await.id;
    assert_eq!(stores[5].find(&id[..5].to_uppercase()).await.unwrap(), id);
    assert_eq!(stores[5].find("last").await.unwrap(), id);
    assert_eq!(stores[5].result(&id).await.unwrap().goal, "Fix \0 it");
    for unknown in ["", "%", "\0", "_"] {
        assert!(matches!(stores[5].find(unknown).await, Err(StoreError::UnknownRun(_))));
    }
}

async fn one_owner_at_a_time_and_the_last_is_fenced(place: Place) {
    let (first, second) = (place.store().await, place.store().await);
    let mut old = started(&first, settings("/a", None)).await;
    let id = old.state().id.clone();
    assert!(second.claim_if_free(&id).await.unwrap().is_none());
    assert_eq!(second.result(&id).await.unwrap().status, Status::Running);

    // As if its owner had frozen until the lease ran out, or the lock had been lost.
    sqlx::query("UPDATE runs SET lease = NULL").execute(first.database().pool()).await.unwrap();
    let _ = std::fs::remove_file(place.home.path().join("locks").join(&id));
    assert_eq!(second.result(&id).await.unwrap().status, Status::Interrupted);
    let mut new = second.claim(&id).await.unwrap();
    assert!(matches!(old.commit([broke()]).await, Err(StoreError::Fenced(_))));
    old.close().await;
    assert!(first.claim_if_free(&id).await.unwrap().is_none());
    new.commit([broke(), broke()]).await.unwrap();
    assert_eq!(first.state(&id).await.unwrap().result(), new.close().await.result());
    assert!(first.claim_if_free(&id).await.unwrap().is_some());
}

async fn a_letter_is_logged_once(place: Place) {
    let store = place.store().await;
    let mut log = started(&store, settings("/a", None)).await;
    let id = log.state().id.clone();
    for text in ["one", "two"] {
        store.post(&id, &Steering::Message { text: text.into(), by: None }).await.unwrap();
    }
    assert_eq!(log.read_inbox().await.unwrap().len(), 2);
    assert_eq!(log.read_inbox().await.unwrap().len(), 0);
    let lines = store.lines_after(&id, 2, 10).await.unwrap();
    assert!(lines.len() == 1 && lines[0].contains("two"), "{lines:?}");
}

async fn pages_hold_every_match_once(place: Place) {
    let store = place.store().await;
    for n in 0..12 {
        let repo = ["/r/a", "/r/a/deep", "/r/a-not", "/r/A"][n % 4];
        let mut log = started(&store, settings(repo, Some(["ci", "nightly"][n / 6]))).await;
        log.commit((n < 3).then(|| [broke(), broke()]).into_iter().flatten()).await.unwrap();
    }
    let ids = async |mut filter: Filter| {
        let mut ids = Vec::new();
        loop {
            let page = store.page(&Filter { limit: 2, ..filter.clone() }).await.unwrap();
            ids.extend(page.results.into_iter().map(|it| it.run_id));
            filter.before = page.next;
            if filter.before.is_none() {
                return ids;
            }
        }
    };
    let any = Filter::default;
    assert_eq!(ids(any()).await, store.ids().await.unwrap());
    assert_eq!(ids(Filter { repos: vec!["/r/a/".into()], ..any() }).await.len(), 6);
    assert_eq!(ids(Filter { status: Some(Status::Error), ..any() }).await.len(), 3);
    let (repos, submitter) = (vec!["/r/A".into(), "/r/a-not".into()], Some("nightly".into()));
    assert_eq!(ids(Filter { repos, submitter, ..any() }).await.len(), 4);
    let named = |name: &str| Filter { repo_name: Some(name.into()), ..any() };
    assert_eq!((ids(named("Deep")).await.len(), ids(named("eep")).await.len()), (3, 0));
    let (since, until) = (Some(std::time::UNIX_EPOCH), Some(std::time::UNIX_EPOCH));
    assert_eq!(ids(Filter { since, ..any() }).await.len(), 12);
    assert!(ids(Filter { until, ..any() }).await.is_empty());
    let forged = store.page(&Filter { before: Some("1) OR (1-a".into()), ..any() }).await;
    assert!(matches!(forged, Err(StoreError::BadCursor)));
    assert_eq!(store.counts().await.unwrap().iter().map(|(_, count)| count).sum::<u64>(), 12);

    for (eval, has_ended) in [(None, true), (None, false), (Some("e"), true), (Some("e"), false)] {
        let (goal, eval) = (r#"Round "ÜBER" 100% of_it"#.into(), eval.map(Into::into));
        let mut log = started(&store, Settings { goal, eval, ..settings("/r/b", None) }).await;
        log.commit(has_ended.then(|| [broke(), broke()]).into_iter().flatten()).await.unwrap();
    }
    let about = |words: &str| Filter { goal: Some(words.into()), ..any() };
    assert_eq!(ids(about(r#"100% "über" ROUND"#)).await.len(), 4);
    assert_eq!(ids(Filter { without_evals: true, ..about("über") }).await.len(), 2);
    assert!(ids(about("round of%it")).await.is_empty());
}

async fn a_submitted_run_is_due_until_it_ends(place: Place) {
    let runs = place.runs().await;
    let repo = tempfile::tempdir().unwrap();
    let mut task = settings(repo.path().to_str().unwrap(), Some("ci"));
    task.sandbox.read_only = vec![place.home.path().join("absent")];
    runs.submit("aa", task.clone()).await.unwrap();
    let again = runs.submit("aa", task).await;
    assert!(matches!(again, Err(RunError::Store(StoreError::Owned(_)))));
    assert_eq!(runs.store.result("aa").await.unwrap().status, Status::Running);
    assert_eq!(runs.store.queued().await.unwrap(), 1);
    assert!(
        runs.store.due_at("aa").await.unwrap().unwrap()
            < SystemTime::now() + Duration::from_secs(1)
    );

    let log = runs.store.claim("aa").await.unwrap();
    assert_eq!(runs.store.due(9).await.unwrap().len(), 0);
    log.close().await;
    assert_eq!(runs.store.due(9).await.unwrap(), ["aa"]);

    // No worker can ever drive it, which is an ending and no reason to try for ever.
    let result = runs.work("aa", &Unlimited, Options::default()).await.unwrap();
    assert!(result.stop_message.unwrap().contains("sandbox.read_only"));
    assert_eq!(runs.store.due_at("aa").await.unwrap(), None);
    assert_eq!(runs.enqueue("aa", &[]).await.unwrap().status, Status::Running);
    assert_eq!(
        runs.work("aa", &Unlimited, Options::default()).await.unwrap().status,
        Status::Error
    );
    assert_eq!(runs.store.queued().await.unwrap(), 0);
}

struct Unlimited;

impl donegate_runtime::runs::Authorization for Unlimited {
    fn withdrawn<'a>(
        &'a self,
        _: &'a donegate_core::settings::Settings,
    ) -> futures::future::LocalBoxFuture<'a, donegate_runtime::runs::Result<Option<String>>> {
        Box::pin(async { Ok(None) })
    }
}

async fn a_newer_format_is_refused(place: Place) {
    let schema = |version| Schema { name: "more", version, tables: "CREATE TABLE more (a TEXT)" };
    let store = place.store().await;
    store.database().sibling(&schema(2)).await.unwrap();
    let older = store.database().sibling(&schema(1)).await;
    assert!(matches!(older, Err(StoreError::Newer { found: 2, known: 1, .. })));
}

#[tokio::test]
async fn a_wrong_password_is_named_and_never_shown() {
    let mut place = Place::new(None);
    let mut url = url::Url::parse(POSTGRES.variable(URL_VARIABLE)).unwrap();
    url.set_password(Some("planted-password")).unwrap();
    place.env.insert(URL_VARIABLE.into(), url.as_str().into());
    let said = Store::open(place.home.path(), &place.env).await.err().unwrap().to_string();
    assert!(said.contains("password authentication failed") && !said.contains("planted"), "{said}");
}
