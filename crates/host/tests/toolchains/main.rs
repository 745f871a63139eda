//! The languages' toolchains, inside real sandboxes.

#![allow(clippy::unwrap_used)]

mod discovery;
mod real;
#[allow(dead_code)]
#[path = "../../../sandbox/tests/sandbox/support.rs"]
mod support;

use donegate_host::environment::Environment;
use donegate_sandbox::{Host, Sandbox, Spec};

async fn start_with(project: &support::Project, env: &Environment) -> Sandbox {
    let host = Host::discover(env, &project.source(), &donegate_host::toolchains::all());
    Sandbox::start(Spec { host, ..project.spec() }).await.unwrap()
}

#[test]
fn discovery_holds_for_an_ordinary_user() {
    assert!(support::as_ordinary_user(&["discovery::"]).contains("test discovery::"));
}
