//! Compares working files with a commit's as git would, where git converts between the two.
//!
//! Git converts line endings itself. A filter is a program that the repository names, so it runs
//! only in a sandbox.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;
use donegate_core::digest::Digest;
use donegate_sandbox::{Command, Sandbox};

use super::{Repository, Result, Tracked, nul_separated, read};
use crate::disk::{self, Folder, Scratch, paths};
use crate::error::{GitError, IoContext};
use crate::limits::MAX_CHANGED_BYTES;
use crate::listing::Item;

const TIME_LIMIT: Duration = Duration::from_mins(1);

/// The commands of a filter. With neither, it has only a long-running `process`.
#[derive(Clone)]
pub(super) struct Filter {
    name: String,
    clean: Option<String>,
    smudge: Option<String>,
}

/// A file of a commit that only its filter can compare with the working one.
pub(crate) struct Filtered {
    pub(crate) path: PathBuf,
    pub(super) filter: Filter,
    /// The file as git stores it.
    pub(super) stored: Item,
    pub(super) working: Option<Item>,
}

impl Repository<'_> {
    /// The index's object for each file whose size and times say that it has not changed.
    pub(crate) fn unmodified(&self) -> Result<HashMap<PathBuf, String>> {
        let mut unmodified: HashMap<_, _> = self.tracked()?.into_iter().collect();
        let args = ["diff-files", "--name-only", "-z", "--ignore-submodules"];
        for path in self.git.run(self.command(&self.top)?, &args, b"")?.split_str("\0") {
            unmodified.remove(paths::from_bytes(path));
        }
        Ok(unmodified)
    }

    /// Whether git has a copy, with either kind of line ending.
    pub(crate) fn has_object_for(&self, content: &[u8]) -> bool {
        let has = |content: &[u8]| {
            self.run(&["cat-file", "-e", &self.object_format().name(content)], b"").is_ok()
        };
        has(content) || has(&content.replace("\r\n", "\n"))
    }

    /// Copies the attributes from outside the working tree into the shadow repository.
    pub(super) fn copy_attributes(&self) -> Result<()> {
        let shared = self.shadow.path().join("shared");
        let (users, own) = (self.shadow.path().join("git"), shared.join("info"));
        let files = [
            (users, self.users_file("core.attributesfile", "attributes")?),
            (own, read(&self.shared, "info/attributes").unwrap_or_default()),
        ];
        for (folder, text) in files {
            disk::make_private(&folder)?;
            fs::write(folder.join("attributes"), text).doing("write", &folder)?;
        }
        Ok(())
    }

    /// The object ids that git would give these working files if it ran no filter.
    pub(super) fn normalised<'p>(&self, files: &[&'p Path]) -> Result<HashMap<&'p Path, String>> {
        let is_one_line = |path: &&Path| paths::bytes(path).find_byteset("\n\r\"").is_none();
        let files = Vec::from_iter(files.iter().copied().filter(is_one_line));
        let asked = nul_separated(files.iter()).replace("\0", "\n");
        let args = ["hash-object", "--stdin-paths"];
        let names = self.git.run(self.command(&self.top)?, &args, &asked)?;
        Ok(files.into_iter().zip(names.lines().map(|it| it.to_str_lossy().into())).collect())
    }

    /// The filters that the user has set up for these paths, by the attributes in the index.
    pub(super) fn filters(&self, files: &[&Path]) -> Result<HashMap<PathBuf, Filter>> {
        let args = ["check-attr", "--cached", "-z", "--stdin", "filter"];
        let listed = self.run(&args, &nul_separated(files.iter()))?;
        let fields = Vec::from_iter(listed.split_str("\0"));
        let filter = |entry: &[&[u8]]| {
            let name = entry[2].to_str().ok()?;
            let command = |way: &str| self.settings.get(&format!("filter.{name}.{way}"));
            let [clean, smudge, process] = ["clean", "smudge", "process"].map(command);
            clean.or(smudge).or(process)?;
            let (clean, smudge) = (clean.map(Into::into), smudge.map(Into::into));
            Some((paths::from_bytes(entry[0]).into(), Filter { name: name.into(), clean, smudge }))
        };
        Ok(fields.chunks_exact(3).filter_map(filter).collect())
    }

    /// The commands of the filters that tracked files use, as the text of a `config` file.
    pub(super) fn filters_in_use(&self, tracked: &Tracked) -> Result<String> {
        let commands = self.settings.filter_commands();
        if commands.is_empty() {
            return Ok(String::new());
        }
        self.copy_attributes()?;
        let used = self.filters(&Vec::from_iter(tracked.iter().map(|(path, _)| path.as_path())))?;
        let is_used = |name: &str| used.values().any(|filter| filter.name == name);
        Ok(commands.into_iter().filter(|it| is_used(it.0)).map(|it| it.1).collect())
    }

    pub(super) fn large_file(&self, digest: Digest) -> Option<Item> {
        let name = digest.to_string();
        let store = self.shared.join(self.settings.get("lfs.storage").unwrap_or("lfs"));
        Item::at(&store.join("objects").join(&name[..2]).join(&name[2..4]).join(&name)).ok()
    }
}

pub(crate) fn large_file_named_by(pointer: &[u8]) -> Option<Digest> {
    let fields = pointer.strip_prefix(b"version https://git-lfs.github.com/spec/v1")?;
    fields.lines().find_map(|line| line.strip_prefix(b"oid sha256:"))?.to_str().ok()?.parse().ok()
}

impl Filtered {
    /// The commit's file as a checkout would have it, or the working one if git would call that
    /// unchanged. `sandbox` shows the commit.
    pub(crate) async fn check_out(
        &self,
        sandbox: &Sandbox,
        source: &Folder,
        scratch: &Scratch,
    ) -> Result<Item> {
        let content = |item: &Item| {
            let (mut content, file) = (Vec::new(), item.open(source, &self.path));
            let read =
                file.and_then(|mut file| std::io::Read::read_to_end(&mut file, &mut content));
            read.map(|_| content).doing("read", &self.path)
        };
        let (stored, Filter { clean, smudge, .. }) = (content(&self.stored)?, &self.filter);
        if large_file_named_by(&stored).is_some() {
            return Err(GitError::LargeFileMissing(self.path.clone()));
        } else if clean.is_none() && smudge.is_none() {
            return Err(self.failed("it has no `clean` or `smudge` command".into()));
        }
        if let Some(working) = &self.working
            && self.run(sandbox, clean, content(working)?).await? == stored
        {
            return Ok(Item { mode: self.stored.mode, ..working.clone() });
        }
        let file = scratch.path().join(disk::random_name());
        fs::write(&file, self.run(sandbox, smudge, stored).await?).doing("write", &file)?;
        Ok(Item { mode: self.stored.mode, ..Item::at(&file).doing("read", &file)? })
    }

    async fn run(
        &self,
        sandbox: &Sandbox,
        line: &Option<String>,
        input: Vec<u8>,
    ) -> Result<Vec<u8>> {
        let Some(line) = line else { return Ok(input) };
        let [from, to] = ["unfiltered", "filtered"].map(|name| sandbox.temporary().join(name));
        let broke = |error: donegate_sandbox::FileError| self.failed(error.to_string());
        sandbox.write(&from, &input).await.map_err(broke)?;
        let script = format!("({}\n) < \"$1\" > \"$2\"", line.replace("%f", "\"$0\""));
        let mut command = Command::shell(&script).timeout(TIME_LIMIT);
        command.argv.extend([&self.path, &from, &to].map(|it| it.to_string_lossy().into()));
        let output = sandbox.run(command).await?;
        if !output.ending.success() {
            let said = donegate_core::text::one_line(&output.stderr.text(), 300);
            return Err(self.failed(format!("it exits with {} {said}", output.ending.code())));
        }
        Ok(sandbox.read(&to, 0, MAX_CHANGED_BYTES).await.map_err(broke)?.bytes)
    }

    fn failed(&self, cause: String) -> GitError {
        GitError::Filter { path: self.path.clone(), name: self.filter.name.clone(), cause }
    }
}
