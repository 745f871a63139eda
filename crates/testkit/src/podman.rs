//! Podman on a scratch store, with an image made from this machine's files.

use std::path::{Path, PathBuf};
use std::process::Command;

/// The image: Debian's static busybox and nothing else, so it has no C library at all.
pub const IMAGE: &str = "localhost/donegate-test";

/// `runc`, since `crun` refuses machines that mix both versions of cgroups. The limits are this
/// process's own, since Podman's defaults may be more than it can grant.
const SET_UP: &str = r#"
mkdir -p image/bin
cp /bin/busybox image/bin/
for name in $(/bin/busybox --list); do [ -e "image/bin/$name" ] || ln -s busybox "image/bin/$name"; done
tar -C image -cf image.tar .
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s"\nrunroot = "%s"\n' "$PWD/store" "$PWD/run" >storage.conf
cat >containers.conf <<END
[containers]
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=16384:16384"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "$PWD/tmp"
[network]
network_config_dir = "$PWD/networks"
END
"#;

/// A store that holds [`IMAGE`].
pub struct Podman {
    folder: PathBuf,
    _owned: Option<tempfile::TempDir>,
}

impl Podman {
    pub fn with_image() -> Self {
        // Podman refuses a long path for its running state.
        let owned = tempfile::tempdir_in("/tmp").expect("a scratch folder");
        let podman = Self { folder: owned.path().into(), _owned: Some(owned) };
        podman.output(Command::new("sh").args(["-ec", SET_UP]));
        podman.build("first");
        podman
    }

    /// The store that another process has made in `folder`.
    pub fn sharing(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), _owned: None }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Builds a new image under the same name, with this value in its variable `EDITION`.
    pub fn build(&self, edition: &str) {
        let edition = format!("ENV EDITION={edition}");
        self.run(&["import", "-c", "ENV PATH=/bin", "-c", &edition, "image.tar", IMAGE]);
    }

    /// The variables that point Podman at this store.
    pub fn variables(&self) -> [(&'static str, PathBuf); 3] {
        let at = |name| self.folder.join(name);
        [
            ("PATH", "/usr/sbin:/usr/bin:/sbin:/bin".into()),
            ("CONTAINERS_CONF", at("containers.conf")),
            ("CONTAINERS_STORAGE_CONF", at("storage.conf")),
        ]
    }

    /// How many containers there are, running or not.
    pub fn containers(&self) -> usize {
        self.run(&["ps", "--all", "--quiet"]).lines().count()
    }

    fn run(&self, arguments: &[&str]) -> String {
        self.output(Command::new("podman").args(arguments))
    }

    fn output(&self, command: &mut Command) -> String {
        command
            .env_clear()
            .envs(self.variables())
            .env("HOME", &self.folder)
            .current_dir(&self.folder);
        let output = command.output().expect("podman, from scripts/install-test-tools");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }
}
