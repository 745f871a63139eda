//! What the sandbox costs: a command against a bare spawn, a start, and memory under a flood.
//!
//! Run it with `cargo bench -p donegate-sandbox` on a quiet machine. It fails if a target is missed.

use std::error::Error;
use std::time::{Duration, Instant};

use donegate_sandbox::{Command, Host, Sandbox, Spec};

const COMMANDS: usize = 2000;
const STARTS: usize = 50;
const MOST_TIMES_A_SPAWN: f64 = 1.5;
const MAX_MEBIBYTES: f64 = 50.0;

type Outcome<T> = Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    let folder = tempfile::tempdir()?;
    let workspace = folder.path().join("workspace");
    let began = Instant::now();
    let host = Host::discover(&std::env::vars_os().collect(), &workspace, &Default::default());
    println!("find toolchains    {:.1?}", began.elapsed());
    let spec = |name: String| {
        Spec::new(host.clone(), workspace.clone(), Vec::new(), folder.path().join(name))
    };

    let (mut starts, mut stops) = (Vec::new(), Vec::new());
    for number in 0..STARTS {
        let began = Instant::now();
        let sandbox = Sandbox::start(spec(number.to_string())).await?;
        starts.push(began.elapsed());
        let began = Instant::now();
        drop(sandbox);
        stops.push(began.elapsed());
    }
    println!("start a sandbox    {:.1?}\nend a sandbox      {:.1?}", median(starts), median(stops));

    let sandbox = Sandbox::start(spec("commands".into())).await?;
    let ratio = against_a_bare_spawn(&sandbox).await?;
    let peak = peak_under_a_flood(&sandbox).await?;
    if ratio > MOST_TIMES_A_SPAWN || peak > MAX_MEBIBYTES {
        return Err("a target was missed".into());
    }
    Ok(())
}

/// Bare and sandboxed spawns alternate, so that other load affects both alike. Both capture their
/// output, and have the same variables.
async fn against_a_bare_spawn(sandbox: &Sandbox) -> Outcome<f64> {
    let (mut bare, mut inside) = (Vec::new(), Vec::new());
    for _ in 0..COMMANDS {
        let began = Instant::now();
        let output =
            std::process::Command::new("/bin/true").env_clear().envs(sandbox.env()).output()?;
        bare.push(began.elapsed());
        let began = Instant::now();
        let ending = sandbox.run(Command::argv(vec!["/bin/true".into()])).await?.ending;
        inside.push(began.elapsed());
        assert!(output.status.success() && ending.success());
    }
    let (bare, inside) = (median(bare), median(inside));
    let ratio = inside.div_duration_f64(bare);
    println!("bare spawn         {bare:.2?}\nsandboxed command  {inside:.2?} ({ratio:.2} times)");
    Ok(ratio)
}

/// The most memory that this process, through which all output goes, has ever held.
async fn peak_under_a_flood(sandbox: &Sandbox) -> Outcome<f64> {
    let began = Instant::now();
    let output = sandbox.run(Command::shell("yes | head -c 200000000")).await?;
    assert_eq!(output.stdout.total, 200_000_000);
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak = peak.ok_or("no peak in /proc")?.trim().parse::<f64>()? / 1024.0;
    println!("200 MB of output   {:.0?}, {peak:.1} MiB at the peak", began.elapsed());
    Ok(peak)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
