//! An OCI image in place of the host's folders and toolchains.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;

use super::Host;
use crate::isolation::stderr_tail;
use crate::{Container, Engine, Isolation, SandboxError, owner};

/// Prefixes of the variables by which an engine finds its settings, its storage and its daemon.
const ENGINE_VARIABLES: [&str; 7] =
    ["PATH", "HOME", "USER", "XDG_", "DBUS_SESSION_BUS_ADDRESS", "CONTAINER", "DOCKER_"];

/// What the OCI engines assume for an image that sets none.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// These describe the image's own user, who is not the sandbox's.
const REPLACED: [&str; 3] = ["HOME", "USER", "LOGNAME"];

const ID_AND_VARIABLES: &str = r#"{{.Id}}{{range .Config.Env}}{{printf "\x00%s" .}}{{end}}"#;

impl Host {
    /// Asks the engine for an image that it has already. Nothing is pulled, and nothing of the
    /// host is shown: the programs and the variables are the image's.
    pub fn of_image(
        env: &BTreeMap<OsString, OsString>,
        engine: Engine,
        image: &str,
        runtime: Option<&str>,
    ) -> Result<Host, SandboxError> {
        let mut env = env.clone();
        env.retain(|name, _| {
            ENGINE_VARIABLES.iter().any(|start| name.to_string_lossy().starts_with(start))
        });
        let (image_id, runtime) = (String::new(), runtime.map(Into::into));
        let mut container = Container { engine, image_id, runtime, rootless: false, env };
        let found =
            ask(&container, &["image", "inspect", "--format", ID_AND_VARIABLES, "--", image])
                .map_err(|cause| SandboxError::Image { engine, image: image.into(), cause })?;
        let mut fields = found.strip_suffix('\n').unwrap_or(&found).split('\0');
        let id = fields.next().unwrap_or_default();
        container.image_id = format!("sha256:{}", id.trim_start_matches("sha256:"));
        container.rootless = is_rootless(&container)?;

        let defaults = [("PATH", USUAL_PATH), ("LANG", "C.UTF-8")];
        let own = fields.filter_map(|field| field.split_once('='));
        let variables =
            defaults.into_iter().chain(own.filter(|(name, _)| !REPLACED.contains(name)));
        Ok(Host {
            variables: variables.map(|(name, value)| (name.into(), value.into())).collect(),
            isolation: Isolation::Container(container),
            ..Host::default()
        })
    }
}

fn is_rootless(container: &Container) -> io::Result<bool> {
    Ok(match container.engine {
        Engine::Podman => owner().is_none(),
        Engine::Docker => {
            ask(container, &["info", "--format", "{{.SecurityOptions}}"])?.contains("name=rootless")
        }
    })
}

fn ask(container: &Container, arguments: &[&str]) -> io::Result<String> {
    let output = container.command().args(arguments).output()?;
    if !output.status.success() {
        return Err(io::Error::other(stderr_tail(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
