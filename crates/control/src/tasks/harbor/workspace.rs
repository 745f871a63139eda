//! The files that a task starts with: what its Dockerfile copies into the working folder.

use std::path::{Path, PathBuf};

use donegate_core::policy::Globs;
use donegate_ecosystems::normal;
use donegate_runtime::settings::REPO_FILE;

use super::dockerfile::{Copy, Dockerfile};
use super::folder::{Folder, Size};
use crate::tasks::draft::put;
use crate::tasks::{Reason, TaskResult};

/// Returns the paths of the files that the image has and `repo` does not get.
pub(super) fn write(
    folder: &Folder,
    image: &Dockerfile,
    workdir: &Path,
    repo: &Path,
) -> TaskResult<Vec<String>> {
    let (mut size, mut inside, mut outside) = (Size::default(), Vec::new(), Vec::new());
    for copy in &image.copies {
        let source = Source::of(copy)?;
        for (path, file) in folder.under("environment") {
            let Some(place) = source.place_of(path, workdir) else { continue };
            size.add(file.content.len() as u64)?;
            match place.strip_prefix(workdir) {
                Ok(path) if !is_reserved(path) => inside.push((path.to_owned(), file)),
                _ => outside.push(place.to_string_lossy().into()),
            }
        }
    }
    // Git would not keep an empty folder.
    put(&repo.join(".harbor/.gitkeep"), b"", false)?;
    let work = workdir.to_string_lossy();
    for (path, file) in inside {
        put(&repo.join(&path), &file.moved(&path, &[(&work, ".")]), file.executable)
            .map_err(|error| Reason::Unsupported.because(error))?;
    }
    Ok(outside)
}

/// A `donegate.toml` could choose the agent or the checks, and git's config can name commands.
fn is_reserved(path: &Path) -> bool {
    path.as_os_str().eq_ignore_ascii_case(REPO_FILE)
        || path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

struct Source<'a> {
    copy: &'a Copy,
    path: PathBuf,
    glob: Option<Globs>,
}

impl<'a> Source<'a> {
    fn of(copy: &'a Copy) -> TaskResult<Self> {
        let path = normal(copy.from.trim_start_matches('/').as_ref());
        let is_glob = copy.from.contains(['*', '?', '[']);
        let glob = is_glob.then(|| Globs::new(&[path.to_string_lossy().into()])).transpose();
        Ok(Self { copy, path, glob: glob.map_err(|error| Reason::Unsupported.because(error))? })
    }

    /// Where the copy puts a file of the build's context, if anywhere.
    fn place_of(&self, file: &Path, workdir: &Path) -> Option<PathBuf> {
        let Copy { to, into_folder, .. } = self.copy;
        let source = PathBuf::from_iter(file.iter().take(self.path.iter().count()));
        let is_named =
            self.glob.as_ref().map_or(source == self.path, |it| it.matching(&source).is_some());
        let below = file.strip_prefix(&source).ok().filter(|_| is_named)?;
        Some(match file.file_name() {
            _ if source != file => to.join(below),
            Some(name) if *into_folder || self.glob.is_some() || to == workdir => to.join(name),
            _ => to.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::tasks::TaskError;

    /// Of a context with `a.py` and `lib/b`: the files that are made, and those left out.
    fn import(dockerfile: &str, bytes: usize) -> Result<[Vec<String>; 2], String> {
        let (task, suite) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for name in ["a.py", "lib/b"] {
            put(&task.path().join("environment").join(name), &vec![0; bytes], false).unwrap();
        }
        let image = Dockerfile::parse(dockerfile).unwrap();
        let (workdir, repo) = (image.workdir.clone().unwrap(), suite.path().join("task/repo"));
        let written = Folder::read(task.path()).and_then(|it| write(&it, &image, &workdir, &repo));
        let outside = written.map_err(|error| match error {
            TaskError::Skip(_, why) => why,
            TaskError::Fatal(error) => panic!("{error}"),
        })?;
        fs::remove_dir_all(repo.join(".harbor")).unwrap();
        let mut walk = ignore::WalkBuilder::new(suite.path());
        let made = walk.standard_filters(false).sort_by_file_name(Ord::cmp).build().flatten();
        let made = made.filter(|it| it.path().is_file());
        let made = made.map(|it| it.path().strip_prefix(&repo).unwrap().display().to_string());
        Ok([made.collect(), outside])
    }

    #[test]
    fn files_folders_and_globs_land_where_docker_puts_them() {
        let copies = "WORKDIR /app\nCOPY . all\nCOPY *.py x\nCOPY lib y\nCOPY a.py z\nCOPY li /app";
        let [made, _] = import(copies, 1).unwrap();
        assert_eq!(made, ["all/a.py", "all/lib/b", "x/a.py", "y/b", "z"]);
    }

    #[test]
    fn no_copy_leaves_the_repository_or_becomes_its_settings() {
        let [made, _] = import("WORKDIR /..\nCOPY a.py ../out", 1).unwrap();
        assert_eq!(made, ["out"]);
        let copies = "WORKDIR /app\nCOPY a.py .git/config\nCOPY a.py donegate.toml";
        let [made, outside] = import(copies, 1).unwrap();
        assert!(made.is_empty());
        assert_eq!(outside, ["/app/.git/config", "/app/donegate.toml"]);
    }

    #[test]
    fn copies_that_together_are_too_large_are_refused() {
        let copies = format!("WORKDIR /app\n{}", "COPY a.py b\n".repeat(257));
        assert!(import(&copies, 1 << 20).unwrap_err().contains("more than 256 MiB"));
    }
}
