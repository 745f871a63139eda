//! Why a machine may refuse a sandbox, and what to do about it.

use std::path::{Path, PathBuf};

use donegate_core::settings::Level;

const APPARMOR_PROFILE: &str = include_str!("apparmor.profile");
const PROFILED_PATH: &str = "/usr/{,local/}bin/donegate";
const MIN_KERNEL: (u32, u32) = (5, 14);

const GENERAL_ADVICE: &str = "\
No usual cause was found. donegate needs Linux 5.14 or later with user namespaces, a state folder \
with free space, and the usual shell tools on PATH. Look for a denial in the kernel's log \
(`sudo dmesg`), or run donegate in a virtual machine.";

const CONTAINER: &str = "\
This is a container, or another sandbox, and those refuse namespaces or a new /proc by default. \
Start it with one of:
  docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined \\
             --security-opt systempaths=unconfined …
  podman run --security-opt unmask=ALL --security-opt label=disable …";

const WITH_AN_ENGINE: &str = "\
The engine must run on this machine, be able to mount the state folder and this program, and know \
the runtime. The image needs `sh` and the usual shell tools. Try the engine's own `run` with them.";

const UNDER_LANDLOCK: &str = "\
Landlock alone needs an ordinary user, and Linux 6.12 or later with `landlock` among its security \
modules. A container must let the Landlock system calls through.";

const IN_A_MICROVM: &str = "\
A microVM needs what the native sandbox does, since QEMU runs in one. It also needs working KVM or \
`sandbox.emulate = true`, and a kernel with virtio_mmio, virtio_console and virtiofs. The virtiofsd \
of QEMU 7.2 and older refuses a user who has supplementary groups: install a newer one, or run \
donegate as root.";

/// The advice for when no particular cause is found.
pub(super) fn general_advice(level: Level) -> &'static str {
    match level {
        Level::Native => GENERAL_ADVICE,
        Level::Podman | Level::Docker => WITH_AN_ENGINE,
        Level::Landlock => UNDER_LANDLOCK,
        Level::Microvm => IN_A_MICROVM,
    }
}

/// Kernel settings that forbid user namespaces when 0, each with a value that allows them.
const SWITCHES: [(&str, &str); 2] =
    [("user.max_user_namespaces", "15000"), ("kernel.unprivileged_userns_clone", "1")];

/// A machine, as the files below its root describe it.
pub(super) struct Machine {
    root: PathBuf,
    program: PathBuf,
    is_root: bool,
}

impl Machine {
    pub(super) fn current() -> Self {
        Self {
            root: "/".into(),
            program: std::env::current_exe().unwrap_or_else(|_| PROFILED_PATH.into()),
            is_root: donegate_sandbox::owner().is_some(),
        }
    }

    pub(super) fn repairs(&self) -> Vec<String> {
        let switches = SWITCHES.map(|(name, value)| self.switch(name, value));
        let others = [self.kernel(), self.apparmor(), self.container(), self.root_only()];
        switches.into_iter().chain(others).flatten().collect()
    }

    fn read(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.root.join(path)).unwrap_or_default().trim().to_owned()
    }

    fn setting(&self, name: &str) -> String {
        self.read(Path::new("proc/sys").join(name.replace('.', "/")))
    }

    fn switch(&self, name: &str, value: &str) -> Option<String> {
        (self.setting(name) == "0").then(|| {
            format!(
                "User namespaces are turned off. Turn them on:\n  \
                 echo {name}={value} | sudo tee -a /etc/sysctl.d/60-donegate.conf\n  \
                 sudo sysctl --system"
            )
        })
    }

    fn kernel(&self) -> Option<String> {
        let release = self.setting("kernel.osrelease");
        let mut numbers = release.split(['.', '-']).map_while(|number| number.parse().ok());
        let (major, minor) = MIN_KERNEL;
        ((numbers.next()?, numbers.next()?) < MIN_KERNEL).then(|| {
            format!(
                "Linux {release} is too old. Upgrade to {major}.{minor} or later, or use a \
                 virtual machine."
            )
        })
    }

    fn apparmor(&self) -> Option<String> {
        let restricts = self.setting("kernel.apparmor_restrict_unprivileged_userns") == "1";
        restricts.then(|| {
            let profile = APPARMOR_PROFILE.replace(PROFILED_PATH, &apparmor_literal(&self.program));
            format!(
                "AppArmor lets only listed programs use user namespaces, as on Ubuntu 24.04 and \
                 later. List this one:\n\n\
                 sudo tee /etc/apparmor.d/donegate <<'END'\n{profile}END\n\
                 sudo apparmor_parser --replace /etc/apparmor.d/donegate"
            )
        })
    }

    fn container(&self) -> Option<String> {
        let marked =
            [".dockerenv", "run/.containerenv"].iter().any(|file| self.root.join(file).exists());
        let filtered = self.read("proc/self/status").lines().any(|line| line == "Seccomp:\t2");
        (marked || filtered).then(|| CONTAINER.into())
    }

    /// Sandboxes started by root run as another user, so the namespace must map one.
    fn root_only(&self) -> Option<String> {
        let map = self.read("proc/self/uid_map");
        let alone = matches!(map.split_whitespace().collect::<Vec<_>>()[..], ["0", _, "1"]);
        (self.is_root && alone).then(|| {
            "Root is the only user of this user namespace, and a sandbox never runs as root. Map \
             65536 ids into it (see /etc/subuid), or run donegate as an ordinary user."
                .into()
        })
    }
}

/// Hex-escapes everything that AppArmor would read as a pattern, a quote or a new line.
fn apparmor_literal(path: &Path) -> String {
    let spell = |byte: &u8| match byte {
        b'/' | b'.' | b'-' | b'_' | b' ' => char::from(*byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(*byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    path.as_os_str().as_encoded_bytes().iter().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::Machine;

    fn repairs(files: &[(&str, &str)]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        let sound = [
            ("proc/sys/kernel/osrelease", "6.8.0-41-generic\n"),
            ("proc/sys/user/max_user_namespaces", "63000\n"),
            ("proc/self/status", "Seccomp:\t0\n"),
            ("proc/self/uid_map", "  0  0  4294967295\n"),
        ];
        for (name, text) in sound.iter().chain(files) {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        Machine { root: root.path().into(), program: "/opt/my \"*/donegate".into(), is_root: true }
            .repairs()
    }

    #[test]
    fn each_cause_gets_its_own_repair_and_no_other() {
        assert_eq!(repairs(&[]), [""; 0]);
        for (file, text, advice) in [
            ("proc/sys/user/max_user_namespaces", "0\n", "user.max_user_namespaces=15000"),
            ("proc/sys/kernel/unprivileged_userns_clone", "0\n", "unprivileged_userns_clone=1"),
            ("proc/sys/kernel/osrelease", "5.4.0-1\n", "5.4.0-1 is too old"),
            (
                "proc/sys/kernel/apparmor_restrict_unprivileged_userns",
                "1\n",
                r#"profile donegate "/opt/my \x22\x2a/donegate" "#,
            ),
            (".dockerenv", "", "systempaths=unconfined"),
            ("proc/self/uid_map", "  0  1000  1\n", "/etc/subuid"),
        ] {
            let found = repairs(&[(file, text)]);
            assert!(found.len() == 1 && found[0].contains(advice), "{file}: {found:?}");
        }
    }
}
