//! Following links one at a time.

use std::io;
use std::path::{Component, Path, PathBuf};

/// The kernel's own limit on links in one path.
const MAX_LINKS: usize = 40;

/// Where a path leads.
pub(crate) struct Followed {
    /// The absolute path with no link or `..` in it. It need not exist.
    pub real: PathBuf,
    /// Each link on the way, with its target as written.
    pub links: Vec<(PathBuf, PathBuf)>,
}

pub(crate) fn follow(path: &Path) -> io::Result<Followed> {
    let mut followed = Followed { real: PathBuf::new(), links: Vec::new() };
    followed.walk(&std::path::absolute(path)?)?;
    Ok(followed)
}

impl Followed {
    fn walk(&mut self, path: &Path) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(self.real.pop()),
                name => {
                    self.real.push(name);
                    let Ok(target) = self.real.read_link() else { continue };
                    if self.links.len() == MAX_LINKS {
                        return Err(rustix::io::Errno::LOOP.into());
                    }
                    self.links.push((self.real.clone(), target.clone()));
                    self.real.pop();
                    self.walk(&target)?;
                }
            }
        }
        Ok(())
    }
}
