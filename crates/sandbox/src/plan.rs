//! From a [`Spec`] to the exact file system and variables of a sandbox.

use std::collections::BTreeMap;
use std::env::JoinPathsError;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use crate::host::{Mounts, follow_links};
use crate::protocol::{Mount, Plan, RawPath, Step, StepError};
use crate::{Container, Engine, Isolation, Spec, owner};

/// The home folder inside.
const HOME: &str = "/home/donegate";
const USER: &str = "donegate";

/// The uid and gid inside when the harness is root, since many programs refuse to run as uid 0.
const STAND_IN_FOR_ROOT: (u32, u32) = (1000, 1000);

const VARIABLES: [(&str, &str); 10] = [
    ("HOME", HOME),
    ("USER", USER),
    ("LOGNAME", USER),
    ("SHELL", "/bin/sh"),
    // Nobody is there to page, edit or answer.
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("EDITOR", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // At the end of its input, vim would wait for keys on standard error for ever.
    (
        "VIMINIT",
        "if !has('nvim') && !has('ttyin') | set updatetime=500 | execute 'autocmd CursorHold * cquit' | endif",
    ),
];

pub(crate) fn plan(spec: &Spec, try_overlay: bool) -> Result<Plan, StepError> {
    let workspace = &spec.workspace;
    if !workspace.is_absolute() || workspace.parent().is_none() {
        return Err(io::Error::other("it must be an absolute path below /"))
            .step(format_args!("use {} as the workspace", workspace.display()));
    }
    let isolation = spec.host.isolation().clone();
    let user = match (&isolation, owner()) {
        (Isolation::Native | Isolation::Microvm(_), Some(_)) => STAND_IN_FOR_ROOT,
        (_, Some(owner)) => owner,
        // Rootless Docker maps the user to uid 0, and no other id can write the user's files.
        (Isolation::Container(Container { engine: Engine::Docker, rootless: true, .. }), _) => {
            (0, 0)
        }
        _ => (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()),
    };
    let mut env: BTreeMap<_, _> = VARIABLES.map(|(name, value)| (name.into(), value.into())).into();
    env.extend(spec.host.variables().clone());
    let inside = match isolation {
        Isolation::Landlock => without_mounts(spec, &mut env).step("use Landlock alone")?,
        _ => workspace.clone(),
    };
    env.extend(spec.env.clone());
    let relative = |path: &PathBuf| path.strip_prefix(workspace).unwrap_or(path).into();
    Ok(Plan {
        mounts: mounts(spec, user)?.into_iter().map(|(path, mount)| (path.into(), mount)).collect(),
        isolation,
        workspace: inside.into(),
        lower: spec.lower.iter().map(RawPath::from).collect(),
        cache_layers: spec.cache_layers.iter().map(RawPath::from).collect(),
        scratch: (&spec.scratch).into(),
        read_only: spec.read_only.iter().map(relative).collect(),
        env,
        limits: spec.limits,
        user,
        try_overlay,
    })
}

pub(crate) fn temporary(spec: &Spec) -> PathBuf {
    match spec.host.isolation() {
        Isolation::Landlock => spec.scratch.join("tmp"),
        _ => "/tmp".into(),
    }
}

/// With no mounts, all that is private stays in the scratch folder. Points the variables there, and
/// returns the workspace's path.
fn without_mounts(spec: &Spec, env: &mut BTreeMap<OsString, OsString>) -> io::Result<PathBuf> {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@".contains(c);
    if !spec.scratch.to_str().is_some_and(|path| path.chars().all(is_plain)) {
        return Err(io::Error::other(format!(
            "{:?} would be in PATH and in scripts. Set DONEGATE_HOME to a path with no spaces or signs",
            spec.scratch
        )));
    }
    if let Some(path) = env.get_mut(OsStr::new("PATH")) {
        *path = past_withheld_scripts(spec, path).map_err(io::Error::other)?;
    }
    let copy = spec.scratch.join("copy");
    for value in env.values_mut() {
        let paths = std::env::split_paths(value).map(|path| {
            path.strip_prefix(&spec.workspace).map_or(path.clone(), |it| copy.join(it))
        });
        if let Ok(moved) = std::env::join_paths(paths) {
            *value = moved;
        }
    }
    for (name, path) in [("HOME", "home"), ("TMPDIR", "tmp"), ("GIT_CONFIG_SYSTEM", "gitconfig")] {
        env.insert(name.into(), spec.scratch.join(path).into());
    }
    Ok(copy)
}

/// Under Landlock a withheld wrapper script is still found on `PATH`, and would shadow the program
/// that it wraps. So its folder moves to the end.
fn past_withheld_scripts(spec: &Spec, path: &OsStr) -> Result<OsString, JoinPathsError> {
    let folders: Vec<PathBuf> = std::env::split_paths(path).collect();
    let is_shown = |script: &Path| spec.shown.iter().any(|shown| script.starts_with(shown));
    let is_wrapper = |script: &&PathBuf| {
        let name = script.file_name().unwrap_or_default();
        !is_shown(script) && folders.iter().filter(|it| it.join(name).exists()).count() > 1
    };
    let last: Vec<&Path> =
        spec.host.withheld().iter().filter(is_wrapper).filter_map(|it| it.parent()).collect();
    let mut sorted = folders.clone();
    sorted.sort_by_cached_key(|it| it.canonicalize().is_ok_and(|it| last.contains(&it.as_path())));
    std::env::join_paths(sorted)
}

fn mounts(spec: &Spec, user: (u32, u32)) -> Result<Mounts, StepError> {
    let mut all = spec.host.mounts().clone();
    if let Some(around) = &spec.around {
        all.retain(|path, _| !path.starts_with(&around.at));
    }
    for path in &spec.shown {
        let step = format!("show {}", path.display());
        let (real, links) = follow_links(path).step(&step)?;
        if real.parent().is_none() {
            return Err(io::Error::other("name the folders that are needed, not /")).step(step);
        }
        all.extend(links);
        all.insert(real, Mount::Shown);
    }

    // The layers are masked too: through a shown folder they would reveal other sandboxes' work.
    let masked =
        spec.masked.iter().chain(spec.host.masked()).chain(&spec.lower).chain([&spec.scratch]);
    let masked: Vec<_> = masked.filter_map(|path| path.canonicalize().ok()).collect();
    all.retain(|path, _| !masked.iter().any(|mask| path.starts_with(mask)));
    all.extend(
        masked.into_iter().map(|path| (path.clone(), Mount::Mask { folder: path.is_dir() })),
    );

    all.retain(|path, _| !path.starts_with(&spec.workspace));
    all.extend(own_mounts(user).map(|(path, mount)| (path.into(), mount)));
    all.insert(spec.workspace.clone(), Mount::Workspace);
    all.extend(
        spec.around.iter().map(|it| (it.at.clone(), Mount::Around(RawPath::from(&it.from)))),
    );

    let mut needed = Mounts::new();
    for (path, mount) in all {
        if is_needed(&mount, path.ancestors().find_map(|above| needed.get(above))) {
            needed.insert(path, mount);
        }
    }
    let moved = spec.around.iter().map(|it| spec.workspace.join(&it.from));
    needed.extend(moved.map(|path| (path, Mount::Mask { folder: true })));
    Ok(needed)
}

/// Whether a mount changes anything, given the nearest one above it.
fn is_needed(mount: &Mount, above: Option<&Mount>) -> bool {
    let host_shows = matches!(above, Some(Mount::System | Mount::Shown | Mount::Cache));
    match mount {
        Mount::Mask { .. } => host_shows || above == Some(&Mount::Proc),
        Mount::Link(_) if matches!(above, Some(Mount::Around(_))) => false,
        Mount::System | Mount::Link(_) | Mount::File(_) => !host_shows,
        Mount::Shown => above != Some(&Mount::Shown),
        _ => true,
    }
}

/// What every sandbox has, whatever the host.
fn own_mounts((uid, gid): (u32, u32)) -> impl Iterator<Item = (&'static str, Mount)> {
    let link = |target: &str| Mount::Link(target.into());
    let file = |text: &str| Mount::File(text.into());
    let passwd = format!(
        "root:x:0:0::/root:/bin/sh\n{USER}:x:{uid}:{gid}::{HOME}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"
    );
    let devices =
        ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
    let from_host = devices
        .map(|path| (path, Mount::Device))
        .into_iter()
        .chain(["/proc/cmdline", "/proc/keys"].map(|path| (path, Mount::Mask { folder: false })))
        .filter(|(path, _)| Path::new(path).exists());
    from_host.chain([
        ("/dev/fd", link("/proc/self/fd")),
        ("/dev/stdin", link("/proc/self/fd/0")),
        ("/dev/stdout", link("/proc/self/fd/1")),
        ("/dev/stderr", link("/proc/self/fd/2")),
        ("/dev/ptmx", link("pts/ptmx")),
        ("/dev/pts", Mount::Terminals),
        ("/dev/shm", Mount::SharedMemory),
        ("/proc", Mount::Proc),
        ("/tmp", Mount::Scratch("tmp".into())),
        ("/var/tmp", Mount::Scratch("var-tmp".into())),
        (HOME, Mount::Scratch("home".into())),
        ("/etc/mtab", link("/proc/self/mounts")),
        ("/etc/passwd", Mount::File(passwd)),
        ("/etc/group", Mount::File(format!("root:x:0:\n{USER}:x:{gid}:\nnogroup:x:65534:\n"))),
        ("/etc/hostname", file("sandbox\n")),
        ("/etc/hosts", file("127.0.0.1 localhost sandbox\n::1 localhost\n")),
        ("/etc/host.conf", file("multi on\n")),
        ("/etc/nsswitch.conf", file("passwd: files\ngroup: files\nhosts: files\n")),
        ("/etc/gitconfig", file("[user]\nname = donegate\nemail = donegate@sandbox.invalid\n")),
    ])
}
