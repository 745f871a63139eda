//! The guest's kernel, and the few modules that it needs.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::search::{entries, name_of};
use crate::SandboxError;
use crate::isolation::Kernel;

/// The channel, the file system, and what those two need.
const MODULES: [&str; 6] =
    ["virtio_ring", "virtio", "virtio_mmio", "virtio_console", "fuse", "virtiofs"];

/// The kernel that the user named, or else the distribution's newest.
pub(super) fn find(named: Option<&Path>) -> Result<Kernel, SandboxError> {
    let missing = |part| SandboxError::MissingPart {
        part,
        advice: "Install a kernel package such as `linux-image-cloud-amd64`, or set \
                 `sandbox.kernel` to a kernel that you may read",
    };
    let image = named.map(Path::to_owned).or_else(newest);
    let image = image.ok_or_else(|| missing("a kernel in /boot".into()))?;
    with_modules(&image).map_err(|cause| missing(format!("the kernel {image:?} ({cause})")))
}

fn newest() -> Option<PathBuf> {
    let in_boot = entries("/boot").into_iter().filter(|it| name_of(it).starts_with("vmlinuz-"));
    let beside_modules = entries("/usr/lib/modules").into_iter().map(|it| it.join("vmlinuz"));
    let images = in_boot.chain(beside_modules).filter(|it| it.is_file());
    // One that cannot be read sorts first, and is chosen only so that the error names it.
    images.max_by_key(|image| {
        let release = release(image).ok().flatten().unwrap_or_default();
        Vec::from_iter(release.split(['.', '-']).map_while(|it| it.parse::<u32>().ok()))
    })
}

/// A kernel that has no folder of modules must have the drivers built in.
fn with_modules(image: &Path) -> io::Result<Kernel> {
    let image = image.canonicalize()?;
    let folder = release(&image)?.and_then(|release| {
        // The package may be installed, or unpacked anywhere.
        let tops = image.ancestors().flat_map(|top| [top.to_owned(), top.join("usr")]);
        let mut folders = tops.map(|top| top.join("lib/modules").join(&release));
        folders.find(|folder| folder.join("modules.order").is_file())
    });
    let modules = folder.map(|it| modules_in(&it)).transpose()?.unwrap_or_default();
    Ok(Kernel { image, modules })
}

/// `modules.order` is in the package itself, while `modules.dep` is made only on installing it.
fn modules_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let listed = fs::read_to_string(folder.join("modules.order"))?;
    let found = MODULES.iter().filter_map(|name| {
        let line = listed.lines().find(|line| line.ends_with(&format!("/{name}.ko")))?;
        let mut files =
            ["", ".xz", ".zst", ".gz"].iter().map(|it| folder.join([line, it].concat()));
        files.find(|file| file.is_file())
    });
    Ok(found.collect())
}

/// The release that a `bzImage` names in its header, by the x86 boot protocol.
fn release(image: &Path) -> io::Result<Option<String>> {
    let mut start = Vec::new();
    File::open(image)?.take(1 << 17).read_to_end(&mut start)?;
    let (Some(b"HdrS"), Some(&[low, high])) = (start.get(0x202..0x206), start.get(0x20e..0x210))
    else {
        return Ok(None);
    };
    let text = start.get(0x200 + usize::from(u16::from_le_bytes([low, high]))..);
    let word = text.and_then(|text| text.split(|byte| matches!(byte, 0 | b' ')).next());
    Ok(word.map(|word| String::from_utf8_lossy(word).into()))
}
