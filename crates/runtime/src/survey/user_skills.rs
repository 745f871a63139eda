//! The skills in `agent.skills`, which lie on the host and not in the repository.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::skills::{FILE, Skill, parse};

/// Where a sandbox has the skills, each folder under its position in the list.
const INSIDE: &str = "/tmp/.donegate-skills";
const MAX_BYTES: u64 = 16 << 20;
/// Folders and skipped entries count too, since symlinks can multiply a walk that keeps no file.
const MAX_ENTRIES: usize = 10_000;

/// The files of one folder of skills, by their paths in it.
pub struct SkillFolder(pub BTreeMap<PathBuf, SkillFile>);

pub struct SkillFile {
    pub content: Vec<u8>,
    pub executable: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the skills in {}: {cause}. Check `agent.skills`", folder.display())]
pub struct SkillsError {
    folder: PathBuf,
    cause: io::Error,
}

impl SkillFolder {
    /// Leaves out what starts with a dot, such as `.git` and `.env`.
    pub fn read(folder: &Path) -> Result<Self, SkillsError> {
        Self::walk(folder).map_err(|cause| SkillsError { folder: folder.into(), cause })
    }

    fn walk(folder: &Path) -> io::Result<Self> {
        let (mut files, mut bytes, mut met) = (BTreeMap::new(), 0, 0);
        let mut entries = walkdir::WalkDir::new(folder).min_depth(1).follow_links(true).into_iter();
        while let Some(entry) = entries.next() {
            met += 1;
            if met > MAX_ENTRIES {
                return Err(io::Error::other("the folder is over the limit of 10,000 entries"));
            }
            let entry = match entry {
                // An editor's lock file is a link that leads nowhere.
                Err(error) if error.depth() > 0 && error.path().is_some_and(is_dotted) => continue,
                entry => entry?,
            };
            if is_dotted(entry.path()) {
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
                continue;
            }
            let about = entry.path().metadata()?;
            let (true, Ok(path)) = (about.is_file(), entry.path().strip_prefix(folder)) else {
                continue;
            };
            bytes += about.len();
            if bytes > MAX_BYTES {
                return Err(io::Error::other("the folder is over the limit of 16 MiB"));
            }
            let executable = about.permissions().mode() & 0o100 != 0;
            let content = std::fs::read(entry.path())?;
            files.insert(path.into(), SkillFile { content, executable });
        }
        let found = Self(files);
        if found.skills(Path::new("")).next().is_none() {
            return Err(io::Error::other(format!("no folder directly inside it has a {FILE}")));
        }
        Ok(found)
    }

    fn skills(&self, inside: &Path) -> impl Iterator<Item = (Skill, String)> {
        self.0.iter().filter_map(move |(path, file)| {
            let [_, name] = Vec::from_iter(path)[..] else { return None };
            let text = name.eq_ignore_ascii_case(FILE).then_some(&file.content)?;
            parse(&inside.join(path), &encoding_rs::UTF_8.decode(text).0.replace("\r\n", "\n"))
        })
    }
}

fn is_dotted(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Every folder of `agent.skills`, as it was when a process took up the run.
pub(crate) struct UserSkills(Vec<(PathBuf, SkillFolder)>);

impl UserSkills {
    pub(crate) fn read(folders: &[PathBuf]) -> Result<Self, SkillsError> {
        let read = |(position, folder): (usize, &PathBuf)| {
            Ok((Path::new(INSIDE).join(position.to_string()), SkillFolder::read(folder)?))
        };
        folders.iter().enumerate().map(read).collect::<Result<_, _>>().map(Self)
    }

    /// Each skill and its body, by its name in lower case. An earlier folder's wins.
    pub(crate) fn by_name(&self) -> BTreeMap<String, (Skill, String)> {
        let skills = self.0.iter().rev().flat_map(|(inside, folder)| folder.skills(inside));
        skills.map(|(skill, body)| (skill.name.to_lowercase(), (skill, body))).collect()
    }

    /// Every file, with its path in a sandbox.
    pub(crate) fn files(&self) -> Vec<(PathBuf, &SkillFile)> {
        let files = self.0.iter().flat_map(|(inside, folder)| {
            folder.0.iter().map(|(path, file)| (inside.join(path), file))
        });
        files.collect()
    }

    /// For the prompt of an agent that has no `load_skill`.
    pub(crate) fn listing(&self) -> String {
        let lines = self.by_name().into_values().map(|(Skill { name, description, path }, _)| {
            format!("- {name}: {description} ({path})\n")
        });
        match lines.collect::<String>() {
            lines if lines.is_empty() => lines,
            lines => format!("\n# Skills: read the file of one that fits\n{lines}"),
        }
    }
}
