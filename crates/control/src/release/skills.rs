//! The copies of skills that releases use, so that editing a skill changes no release.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_runtime::runs::Runs;
use donegate_runtime::survey::{SkillFile, SkillFolder};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{ControlError, Result};

const FILE: &str = "SKILL.md";

/// The files of one folder of skills, by path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkillListing(BTreeMap<String, Entry>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    content: Digest,
    executable: bool,
}

impl SkillListing {
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.0.keys().cloned()
    }

    /// The folders that hold a skill.
    pub(crate) fn names(&self) -> impl Iterator<Item = String> {
        let parts = self.0.keys().filter_map(|path| path.split_once('/'));
        parts.filter(|(_, file)| file.eq_ignore_ascii_case(FILE)).map(|(name, _)| name.into())
    }

    pub(crate) fn keep_one(runs: &Runs, name: &str, text: String) -> Result<Self> {
        let file = SkillFile { content: text.into_bytes(), executable: false };
        keep_files(runs, &SkillFolder([(Path::new(name).join(FILE), file)].into()))
    }

    /// `None` if no other skill is left.
    pub(crate) fn without(&self, runs: &Runs, name: &str) -> Result<Option<Self>> {
        if self.names().all(|it| it == name) {
            return Ok(None);
        }
        let mut rest = SkillFolder::read(Path::new(&copy_of(runs, self)?))?;
        rest.0.retain(|path, _| !path.starts_with(name));
        keep_files(runs, &rest).map(Some)
    }

    fn of(folder: &SkillFolder) -> Self {
        let entries = folder.0.iter().map(|(path, file)| {
            let entry = Entry { content: Digest::of(&file.content), executable: file.executable };
            (path.to_string_lossy().into_owned(), entry)
        });
        Self(entries.collect())
    }

    fn place(&self, home: &Path) -> PathBuf {
        home.join("skills").join(Digest::of_json(json!(self)).to_string())
    }

    fn is_intact(&self, home: &Path) -> bool {
        SkillFolder::read(&self.place(home)).is_ok_and(|copy| Self::of(&copy) == *self)
    }
}

pub(super) fn keep(runs: &Runs, folder: &Path) -> Result<SkillListing> {
    keep_files(runs, &SkillFolder::read(folder)?)
}

fn keep_files(runs: &Runs, skills: &SkillFolder) -> Result<SkillListing> {
    let blobs = runs.workspaces.blobs();
    for file in skills.0.values().filter(|_| blobs.is_shared()) {
        blobs.put(&file.content)?;
    }
    keep_here(&runs.home, skills)
}

fn keep_here(home: &Path, skills: &SkillFolder) -> Result<SkillListing> {
    let listing = SkillListing::of(skills);
    if !listing.is_intact(home) {
        let place = listing.place(home);
        // Another process may have put the same copy there meanwhile.
        let written = write(skills, &place);
        written
            .or_else(|error| if listing.is_intact(home) { Ok(()) } else { Err(error) })
            .map_err(ControlError::file(&place))?;
    }
    Ok(listing)
}

fn write(skills: &SkillFolder, place: &Path) -> io::Result<()> {
    let parent = place.parent().unwrap_or(place);
    fs::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    for (path, file) in &skills.0 {
        let path = draft.path().join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mode = if file.executable { 0o500 } else { 0o400 };
        let mut copy = File::options().write(true).create_new(true).mode(mode).open(path)?;
        copy.write_all(&file.content)?;
        copy.sync_all()?;
    }
    if place.exists() {
        fs::remove_dir_all(place)?;
    }
    fs::rename(draft.path(), place)
}

pub(super) fn copy_of(runs: &Runs, listing: &SkillListing) -> Result<String> {
    let (home, blobs) = (&runs.home, runs.workspaces.blobs());
    let is_plain =
        |path: &String| Path::new(path).components().all(|it| matches!(it, Component::Normal(_)));
    if blobs.is_shared() && !listing.is_intact(home) && listing.0.keys().all(is_plain) {
        // Another machine made the release.
        let fetch = |(path, entry): (&String, &Entry)| {
            let content = blobs.get(entry.content)?;
            Ok((path.into(), SkillFile { content, executable: entry.executable }))
        };
        keep_here(home, &SkillFolder(listing.0.iter().map(fetch).collect::<Result<_>>()?))?;
    }
    let place = listing.place(home).to_string_lossy().into_owned();
    match listing.is_intact(home) {
        true => Ok(place),
        false => Err(ControlError::Damaged(format!("the release's copy of its skills, {place},"))),
    }
}
