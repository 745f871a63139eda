//! The parts of a microVM, all of which come from the distribution.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};

use super::{Host, kernel};
use crate::isolation::KVM;
use crate::protocol::Mount;
use crate::{Isolation, Microvm, MicrovmOptions, SandboxError};

/// Distributions keep virtiofsd off `PATH`. QEMU's own, older one comes last.
const FOLDERS: [&str; 5] = ["/usr/bin", "/bin", "/usr/libexec", "/usr/lib", "/usr/lib/qemu"];

impl Host {
    /// The same folders and toolchains, shown to a microVM. `source` is the project.
    pub fn in_microvm(
        self,
        env: &BTreeMap<OsString, OsString>,
        source: &Path,
        options: &MicrovmOptions,
    ) -> Result<Host, SandboxError> {
        let missing = |part: &str, advice| SandboxError::MissingPart { part: part.into(), advice };
        if !cfg!(target_arch = "x86_64") {
            return Err(missing("an x86-64 processor", "Choose another `sandbox.isolation`"));
        }
        let programs = |name| self.system_programs(name, env, source).into_iter();
        let monitor = programs("qemu-system-x86_64").next().ok_or_else(|| {
            missing("qemu-system-x86_64", "Install the package `qemu-system-x86`")
        })?;
        let file_server = programs("virtiofsd").next().ok_or_else(|| {
            missing(
                "virtiofsd",
                "Install the package `virtiofsd`, or on Debian 12 `qemu-system-common`",
            )
        })?;
        let busybox = programs("busybox").find(|it| is_static(it)).ok_or_else(|| {
            missing("a statically linked busybox", "Install the package `busybox-static`")
        })?;
        let kernel = kernel::find(options.kernel.as_deref())?;
        if !options.emulate {
            File::options().read(true).write(true).open(KVM).map_err(|cause| {
                let advice = "Turn on virtualisation and join the group `kvm`, or set \
                              `sandbox.emulate = true`, which is slow";
                missing(&format!("{KVM} ({cause})"), advice)
            })?;
        }
        let available = std::thread::available_parallelism().map_or(1, usize::from);
        let mut watched = self.watched.clone();
        watched.insert(kernel.image.clone());
        let isolation = Isolation::Microvm(Microvm {
            monitor,
            file_server,
            busybox,
            kernel,
            emulate: options.emulate,
            processors: (options.processors as usize).clamp(1, available),
        });
        Ok(Host { isolation, watched, ..self })
    }

    /// The monitor and the file server run on the host's kernel, inside the sandbox's view. So they
    /// come only from the system's folders, where no agent's file can take their place.
    fn system_programs(
        &self,
        name: &str,
        env: &BTreeMap<OsString, OsString>,
        source: &Path,
    ) -> Vec<PathBuf> {
        let is_the_systems = |program: &PathBuf| {
            let mount = program.ancestors().find_map(|above| self.mounts.get(above));
            mount == Some(&Mount::System) && !program.starts_with(source) && program.is_file()
        };
        let on_path = env.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        let folders = on_path.chain(FOLDERS.map(PathBuf::from));
        folders.filter_map(|it| it.join(name).canonicalize().ok()).filter(is_the_systems).collect()
    }
}

/// Whether a 64-bit ELF file names no dynamic loader. The guest has none until it has mounted.
fn is_static(program: &Path) -> bool {
    let Ok(bytes) = std::fs::read(program) else { return false };
    let number = |at: usize, length: usize| {
        let field = bytes.get(at..at.checked_add(length)?)?;
        Some(field.iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    };
    let names_a_loader = || {
        let (table, size, count) = (number(0x20, 8)?, number(0x36, 2)?, number(0x38, 2)?);
        let kind = |index: usize| number(table.checked_add(index * size)?, 4);
        Some((0..count).any(|index| kind(index) == Some(libc::PT_INTERP as usize)))
    };
    bytes.starts_with(b"\x7fELF\x02") && names_a_loader() == Some(false)
}
