//! What `scripts/install-test-tools` unpacks beside its programs.

use std::path::PathBuf;

/// A path in the folder of the test tools, whose `bin` is on `PATH`.
pub fn installed(path: &str) -> PathBuf {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut tools = std::env::split_paths(&folders).filter(|bin| bin.ends_with("test-tools/bin"));
    let found = tools.find_map(|bin| bin.with_file_name(path).canonicalize().ok());
    found.unwrap_or_else(|| panic!("`{path}`, from scripts/install-test-tools"))
}

/// Debian's kernel, for a microVM.
pub fn guest_kernel() -> PathBuf {
    installed("kernel/vmlinuz")
}
