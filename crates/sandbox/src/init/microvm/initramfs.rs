//! The guest's first file system: busybox loads the modules, mounts the view and starts this program.

use std::fs;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use super::arguments::TAG;
use crate::Microvm;
use crate::init::program::Program;
use crate::isolation::stderr_tail;
use crate::protocol::{MARKER, MICROVM_GUEST};

pub(super) fn build(microvm: &Microvm, program: &Program) -> io::Result<Vec<u8>> {
    let mut archive = Vec::new();
    add(&mut archive, "busybox", libc::S_IFREG, &fs::read(&microvm.busybox)?);
    add(&mut archive, "view", libc::S_IFDIR, &[]);
    let mut modules = String::new();
    for (number, module) in microvm.kernel.modules.iter().enumerate() {
        add(&mut archive, &format!("{number}.ko"), libc::S_IFREG, &unpacked(module)?);
        modules += &format!(" /{number}.ko");
    }
    let words = program.command.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''")));
    let command = Vec::from_iter(words).join(" ");
    // Which module needs which differs between kernels, so those that fail are tried again.
    let script = format!(
        r#"#!/busybox sh
for module in {modules}; do /busybox insmod $module 2>&- || later="$later $module"; done
for module in $later; do /busybox insmod $module; done
/busybox mount -t virtiofs {TAG} /view && {MARKER}={MICROVM_GUEST} exec /busybox switch_root /view {command}
echo "The kernel needs virtio_mmio, virtio_console and virtiofs, built in or as modules beside it"
/busybox reboot -f
"#
    );
    add(&mut archive, "init", libc::S_IFREG, script.as_bytes());
    add(&mut archive, "TRAILER!!!", 0, &[]);
    Ok(archive)
}

/// Not every busybox can unpack a module.
fn unpacked(module: &Path) -> io::Result<Vec<u8>> {
    let program = match module.extension().and_then(|it| it.to_str()) {
        Some("xz") => "xz",
        Some("zst") => "zstd",
        Some("gz") => "gzip",
        _ => return fs::read(module),
    };
    let mut command = Command::new(program);
    command.arg("-dc").env_clear().env("PATH", "/usr/bin:/bin");
    let output = command.stdin(Stdio::from(fs::File::open(module)?)).output();
    let output = output.map_err(|cause| io::Error::other(format!("`{program}`: {cause}")))?;
    if !output.status.success() {
        return Err(io::Error::other(stderr_tail(&output.stderr)));
    }
    Ok(output.stdout)
}

/// One entry in cpio's `newc` format, which is the one that the kernel reads.
fn add(archive: &mut Vec<u8>, name: &str, kind: u32, content: &[u8]) {
    let (mode, size) = ((kind | 0o755) as usize, content.len());
    let fields = [0, mode, 0, 0, 1, 0, size, 0, 0, 0, 0, name.len() + 1, 0];
    let header = format!("070701{}{name}\0", fields.map(|field| format!("{field:08x}")).concat());
    for part in [header.as_bytes(), content] {
        archive.extend(part);
        archive.resize(archive.len().next_multiple_of(4), 0);
    }
}
