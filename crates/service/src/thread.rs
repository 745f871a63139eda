//! Running blocking work off the async threads.

use tokio::runtime::Handle;

use crate::{Kind, Result};

/// The work starts at once. It shares this runtime, because the database's connections belong to
/// it.
pub(crate) fn run_on_thread<T, F>(
    work: impl FnOnce() -> F + Send + 'static,
) -> futures::future::BoxFuture<'static, Result<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>>,
{
    let (runtime, (sender, outcome)) = (Handle::current(), tokio::sync::oneshot::channel());
    // The stack size of a main thread, where the command line does the same work.
    let thread = std::thread::Builder::new().stack_size(8 << 20);
    let started = thread.spawn(move || drop(sender.send(runtime.block_on(async { work().await }))));
    Box::pin(async move {
        started.map_err(|error| Kind::Unavailable.error(format!("no thread starts: {error}")))?;
        outcome
            .await
            .map_err(|_| Kind::Unavailable.error("donegate has a bug. Please report it"))?
    })
}
