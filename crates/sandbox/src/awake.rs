//! Time-outs that leave out the time in which the machine slept or this process was stopped.
//!
//! No system clock leaves out a stop, and a process is not told of one. So a thread reads the
//! clocks several times a second, and a reading that comes far too late reveals a pause.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_millis(200);
/// A shorter gap may be only a busy machine.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

static LAST: LazyLock<Mutex<Reading>> = LazyLock::new(|| {
    let watcher = std::thread::Builder::new().spawn(|| {
        loop {
            std::thread::sleep(INTERVAL);
            read();
        }
    });
    Mutex::new(Reading::first(watcher.is_ok()))
});

/// The clocks at one moment.
#[derive(Clone, Copy)]
pub struct Reading {
    pub wall: SystemTime,
    /// How much of the wall clock's time was spent asleep or stopped, since the first reading.
    pub paused: Duration,
    awake: Duration,
    monotonic: Instant,
    /// False if the polling thread could not start. A gap between readings then proves nothing.
    is_watched: bool,
}

impl Reading {
    fn first(is_watched: bool) -> Self {
        let (paused, awake) = Default::default();
        Self { wall: SystemTime::now(), paused, awake, monotonic: Instant::now(), is_watched }
    }

    /// The monotonic clock advances during `SIGSTOP`, but only the wall clock during suspend.
    fn next(self, monotonic: Instant, wall: SystemTime) -> Self {
        let gap = monotonic - self.monotonic;
        let awake = if self.is_watched && gap > SHORTEST_PAUSE { INTERVAL } else { gap };
        let passed = wall.duration_since(self.wall).unwrap_or_default();
        let mut paused = self.paused;
        if passed > SHORTEST_PAUSE {
            paused += Duration::from_millis(passed.saturating_sub(awake).as_millis() as u64);
        }
        Self { wall, paused, awake: self.awake + awake, monotonic, ..self }
    }
}

pub fn read() -> Reading {
    let mut last = LAST.lock();
    *last = last.next(Instant::now(), SystemTime::now());
    *last
}

#[derive(Debug)]
pub struct Elapsed;

/// Cancels `work` once the process has been awake for `limit`.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Elapsed> {
    let (end, mut work) = (read().awake.saturating_add(limit), std::pin::pin!(work));
    loop {
        let left = end.saturating_sub(read().awake);
        match tokio::time::timeout(left, &mut work).await {
            Ok(outcome) => return Ok(outcome),
            Err(_) if left.is_zero() => return Err(Elapsed),
            Err(_) => {}
        }
    }
}

#[test]
fn a_stop_and_a_sleep_are_pauses_and_a_late_reading_is_not() {
    let after = |is_watched, monotonic, wall| {
        let (first, millis) = (Reading::first(is_watched), Duration::from_millis);
        let next = first.next(first.monotonic + millis(monotonic), first.wall + millis(wall));
        (next.awake.as_millis(), next.paused.as_millis())
    };
    assert_eq!(after(true, 900, 900), (900, 0));
    assert_eq!(after(true, 60_200, 60_200), (200, 60_000));
    assert_eq!(after(true, 150, 60_150), (150, 60_000));
    assert_eq!(after(false, 60_200, 60_200), (60_200, 0));
}
