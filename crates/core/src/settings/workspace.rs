use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a sandbox's copy of the repository holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorkspaceSettings {
    /// Ignored paths to bring in, besides installed dependencies. The model can read them.
    #[schemars(extend("x-adds-up" = true, "x-glob" = true))]
    pub include: Vec<String>,
    /// A run in a subfolder sees only that folder, and not the repository around it.
    #[schemars(extend("x-safe" = "stricter"))]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub alone: bool,
}
