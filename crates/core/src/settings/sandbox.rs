use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use smart_default::SmartDefault;

use super::Requirement;
use crate::text::inert;

const PROCESSORS: u32 = 4;

/// What the sandbox lets in from the host, and how much it may use.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// What keeps commands apart from this machine. `landlock` stops less than the others, and
    /// `microvm` most. An untrusted file may choose only `microvm`.
    #[schemars(extend("x-safe" = "strictest"))]
    pub isolation: Level,
    /// Least levels, for all runs or for some. A run at a weaker level is raised.
    #[schemars(extend("x-adds-up" = true))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub require: Vec<Requirement>,
    /// For `podman` and `docker`: the image, which must be on this machine already.
    pub image: Option<String>,
    /// For `podman` and `docker`: an OCI runtime in place of the engine's own, such as `runsc`.
    pub runtime: Option<String>,
    /// For `microvm`: the guest's kernel. Unless set, the newest that is installed.
    #[schemars(extend("x-path" = true))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<PathBuf>,
    /// For `microvm`: emulate the processor instead of using KVM. It is many times slower.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub emulate: bool,
    /// For `microvm`: the guest's processors, up to the host's. Unless set, 4.
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unset" = PROCESSORS))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processors: Option<u32>,
    /// Host variables to pass in, by name.
    #[schemars(extend("x-variable" = true))]
    pub pass_env: Vec<String>,
    /// Variables to set inside. They are recorded with the run, so pass secrets by name instead.
    pub env: BTreeMap<String, String>,
    /// Host folders to show, read-only, at their own paths.
    #[schemars(extend("x-path" = true))]
    pub read_only: Vec<PathBuf>,
    /// Processes and threads at one time.
    #[schemars(extend("x-safe" = "lower", "x-positive" = true))]
    #[default(2048)]
    pub processes: u32,
    /// Memory of all processes together.
    #[serde(serialize_with = "exactly")]
    #[schemars(with = "String")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unit" = "size"))]
    #[default(ByteSize::gib(8))]
    pub memory: ByteSize,
    /// All that is written: the workspace, the home folder, caches and temporary files.
    #[serde(serialize_with = "exactly")]
    #[schemars(with = "String")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unit" = "size"))]
    #[default(ByteSize::gib(20))]
    pub disk: ByteSize,
    /// Output kept of one command, head and tail.
    #[serde(serialize_with = "exactly")]
    #[schemars(with = "String")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unit" = "size"))]
    #[default(ByteSize::mib(2))]
    pub output: ByteSize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    Native,
    Podman,
    Docker,
    Landlock,
    // The last, since an untrusted file may choose the last.
    Microvm,
}

impl Level {
    pub fn has_image(self) -> bool {
        matches!(self, Self::Podman | Self::Docker)
    }
}

/// The isolation that was chosen, as a run and `doctor` report it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Isolation {
    pub level: Level,
    pub image: Option<String>,
    /// The digest that the image's name stood for.
    pub image_id: Option<String>,
    pub runtime: Option<String>,
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.level {
            Level::Native => "the native sandbox",
            Level::Podman => "Podman",
            Level::Docker => "Docker",
            Level::Landlock => "Landlock alone",
            Level::Microvm => "a microVM",
        })?;
        let parts = [("runtime", &self.runtime), ("image", &self.image), ("id", &self.image_id)];
        parts.iter().try_for_each(|(name, value)| {
            value.iter().try_for_each(|value| write!(f, ", {name} {}", inert(value)))
        })
    }
}

impl SandboxSettings {
    pub fn processors(&self) -> u32 {
        self.processors.unwrap_or(PROCESSORS)
    }

    pub fn isolation(&self, image_id: Option<String>) -> Isolation {
        let (image, runtime) = (self.image.clone(), self.runtime.clone());
        Isolation { level: self.isolation, image, image_id, runtime }
    }
}

/// `ByteSize` rounds when it prints, and a resumed run must read back its exact limits.
fn exactly<S: Serializer>(size: &ByteSize, serializer: S) -> Result<S::Ok, S::Error> {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let whole = units.into_iter().find(|(bits, _)| size.0.trailing_zeros() >= *bits);
    let (bits, unit) = whole.unwrap_or((0, "B"));
    serializer.collect_str(&format_args!("{} {unit}", size.0 >> bits))
}
