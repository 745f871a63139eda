//! From the plan's mounts to the host paths that an engine binds.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::init::copy::chown_to_owner;
use crate::init::mounts::{make_parents, plain_folder};
use crate::links;
use crate::protocol::{Mount, Plan};

/// The image gets these files from the plan, to know the sandbox's user. It keeps the rest of /etc.
const SETTINGS: [&str; 4] = ["/etc/passwd", "/etc/group", "/etc/hosts", "/etc/gitconfig"];

/// The engine makes these, and refuses mounts below them.
const ENGINES_OWN: [&str; 2] = ["/proc", "/sys"];

#[derive(Clone)]
pub(super) struct Bind {
    pub from: PathBuf,
    pub to: PathBuf,
    pub writable: bool,
}

impl Bind {
    pub(super) fn read_only(from: impl Into<PathBuf>, to: impl Into<PathBuf>) -> Self {
        Self { from: from.into(), to: to.into(), writable: false }
    }
}

/// Makes what the binds need in the scratch folder, and returns them with parents first.
pub(super) fn prepare(plan: &Plan) -> io::Result<Vec<Bind>> {
    let mut binds = BTreeMap::new();
    for (number, (path, mount)) in plan.mounts.iter().enumerate() {
        if !ENGINES_OWN.iter().any(|own| path.starts_with(own)) {
            let stand_in = plan.scratch.join(format!("stand-ins/{number}"));
            binds.extend(bind(plan, path, mount, stand_in)?.map(|bind| (bind.to.clone(), bind)));
        }
    }
    for bind in by_way_of_links(plan, &binds).into_iter().chain(protected(plan)?) {
        binds.insert(bind.to.clone(), bind);
    }
    // An image's `/root` is unreadable to the sandbox's user, and so is anything mounted below it.
    if binds.keys().any(|path| path.starts_with("/root")) {
        let stand_in = plan.scratch.join("stand-ins/root");
        fs::create_dir_all(&stand_in)?;
        binds.entry("/root".into()).or_insert_with(|| Bind::read_only(stand_in, "/root"));
    }
    for bind in binds.values() {
        let above = bind.to.ancestors().skip(1).find_map(|path| binds.get(path));
        above.map_or(Ok(()), |above| make_place(plan, bind, above))?;
    }
    Ok(binds.into_values().collect())
}

fn bind(plan: &Plan, path: &Path, mount: &Mount, stand_in: PathBuf) -> io::Result<Option<Bind>> {
    let private = |name: &str| {
        let from = plan.scratch.join(name);
        if !from.exists() {
            fs::create_dir(&from)?;
            chown_to_owner(&from)?;
        }
        Ok(Some(Bind { from, to: path.into(), writable: true }))
    };
    make_parents(&stand_in)?;
    match mount {
        Mount::Workspace => return private("copy"),
        Mount::Around(inside) => {
            let from = plain_folder(&plan.scratch.join("copy"), inside)?;
            return Ok(Some(Bind { from, to: path.into(), writable: true }));
        }
        Mount::Scratch(name) => return private(name),
        Mount::Shown => return Ok(Some(Bind::read_only(path, path))),
        Mount::Mask { folder: true } => fs::create_dir(&stand_in)?,
        Mount::Mask { folder: false } => fs::write(&stand_in, "")?,
        Mount::File(text) if SETTINGS.iter().any(|setting| path == *setting) => {
            fs::write(&stand_in, text)?;
        }
        _ => return Ok(None),
    }
    Ok(Some(Bind::read_only(stand_in, path)))
}

/// An engine cannot create links, so a link's target is bound again at the link, with its masks.
fn by_way_of_links(plan: &Plan, binds: &BTreeMap<PathBuf, Bind>) -> Vec<Bind> {
    let links = plan.mounts.iter().filter(|(path, mount)| {
        matches!(mount, Mount::Link(_)) && !path.starts_with("/dev") && **path != *"/etc/mtab"
    });
    let mut again = Vec::new();
    for (link, real) in links.filter_map(|(link, _)| Some((link, link.canonicalize().ok()?))) {
        again.extend(binds.values().filter_map(|bind| {
            let to = link.join(bind.to.strip_prefix(&real).ok()?);
            Some(Bind::read_only(&bind.from, to.components().as_path()))
        }));
    }
    again
}

/// Binds for the read-only paths. One that is missing or behind a link is skipped, since the engine
/// would follow the link on the host.
fn protected(plan: &Plan) -> io::Result<Vec<Bind>> {
    let copy = plan.scratch.join("copy").canonicalize()?;
    let is_plain = |from: &Path| {
        from.exists()
            && from.starts_with(&copy)
            && links::follow(from).is_ok_and(|it| it.real == from)
    };
    let binds =
        plan.read_only.iter().map(|path| (copy.join(&**path), plan.workspace.join(&**path)));
    Ok(binds
        .filter(|(from, _)| is_plain(from))
        .map(|(from, to)| Bind::read_only(from, to))
        .collect())
}

/// The engine would create the mount point too, but as a user whose files the harness cannot
/// remove.
fn make_place(plan: &Plan, bind: &Bind, above: &Bind) -> io::Result<()> {
    if !above.from.starts_with(&*plan.scratch) {
        return Ok(());
    }
    let mut place = above.from.clone();
    let mut names = bind.to.strip_prefix(&above.to).map_err(io::Error::other)?.iter().peekable();
    while let Some(name) = names.next() {
        place.push(name);
        match place.symlink_metadata() {
            Ok(status) if status.is_symlink() => return Err(rustix::io::Errno::LOOP.into()),
            Ok(_) => continue,
            Err(_) if names.peek().is_some() || bind.from.is_dir() => fs::create_dir(&place)?,
            Err(_) => fs::write(&place, "")?,
        }
        chown_to_owner(&place)?;
    }
    Ok(())
}
