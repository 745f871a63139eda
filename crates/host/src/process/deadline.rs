//! Deadlines for an action's commit step in a fleet, where no file lock shows that it has ended.
//!
//! A commit may act only within its time limit, counted from when it was logged, even if its
//! harness dies or freezes. So a worker that takes the run over waits that long, and then knows
//! that the commit is over. Each side reads only its own clock, so clock skew does not matter.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use donegate_core::run::Presence;

use super::GRACE;

/// Allows for the shell's rounding to whole seconds, and for a kill to take effect.
const MARGIN: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Runs `$@` until the time `$0`. It reads the clock itself, as the harness may have been frozen.
const KILL_AT_DEADLINE: &str = r#"left=$(($0 - $(command -p date +%s))); [ "$left" -gt 0 ] || kill -KILL $$
exec "$(command -pv timeout)" -s KILL "$left" "$@""#;

#[derive(Clone, Copy)]
pub struct Deadline {
    /// Unix time, in seconds.
    end: u64,
}

impl Deadline {
    /// `logged_at` is read before the commit's event is stored, and so before any takeover.
    pub fn new(logged_at: SystemTime, limit: Duration) -> Self {
        let logged_at = logged_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let end = logged_at.saturating_add(limit).saturating_add(GRACE).as_secs();
        Self { end: end.min(u32::MAX.into()) + 1 }
    }

    /// The arguments to put before a command, so that its process group is killed at the deadline.
    pub(super) fn wrapper(&self) -> [String; 4] {
        ["/bin/sh".into(), "-c".into(), KILL_AT_DEADLINE.into(), self.end.to_string()]
    }

    fn is_over(self) -> bool {
        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_secs() >= self.end)
    }
}

/// Stops polling `work` after the deadline. With a timer, a thawed process could poll it once more.
pub async fn within<T>(
    deadline: Option<Deadline>,
    work: impl Future<Output = T>,
) -> Result<T, String> {
    let mut work = pin!(work);
    poll_fn(|context| match deadline.is_some_and(Deadline::is_over) {
        true => Poll::Ready(Err("Its time limit passed.".into())),
        false => work.as_mut().poll(context).map(Ok),
    })
    .await
}

/// Repeats `check` until it finds the effect, or until the commit's deadline must have passed.
pub async fn recheck<F: Future<Output = (Presence, String)>>(
    time_limit: Duration,
    check: impl Fn() -> F,
) -> (Presence, String) {
    let (began, longest) = (Instant::now(), time_limit.saturating_add(GRACE + MARGIN));
    loop {
        let waited = began.elapsed();
        let found = check().await;
        if found.0 == Presence::Present || waited >= longest {
            return found;
        }
        let pause = waited.clamp(Duration::from_secs(1), LONGEST_PAUSE);
        tokio::time::sleep(pause.min(longest.saturating_sub(began.elapsed()))).await;
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Output};

    use super::*;

    fn ending_in(seconds: u64) -> Deadline {
        Deadline { end: SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds }
    }

    /// Returns only once every process has closed the output.
    fn run(deadline: Deadline, script: &str) -> Output {
        let [shell, words @ ..] = deadline.wrapper();
        Command::new(shell).args(words).args(["sh", "-c", script]).output().unwrap()
    }

    #[test]
    fn a_command_acts_only_before_its_deadline_with_no_harness_to_watch_it() {
        let in_time = run(ending_in(600), "echo done; exit 7");
        assert_eq!((in_time.status.code(), &in_time.stdout[..]), (Some(7), &b"done\n"[..]));
        for (left, script) in [(0, "echo late"), (2, "trap '' TERM; (sleep 20; echo late) & wait")]
        {
            let late = run(ending_in(left), script);
            assert_eq!((late.status.signal(), &late.stdout[..]), (Some(9), &b""[..]));
        }
    }

    #[tokio::test]
    async fn work_in_the_harness_does_not_begin_after_its_deadline() {
        assert_eq!(within(Some(ending_in(600)), async { 1 }).await, Ok(1));
        assert!(within(Some(ending_in(0)), async { panic!("it ran") }).await.is_err());
    }
}
