use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a sandbox's copy of the repository holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorkspaceSettings {
    /// Ignored paths to bring in, besides installed dependencies. The model can read them.
    #[schemars(extend("x-adds-up" = true, "x-glob" = true))]
    pub include: Vec<String>,
}
