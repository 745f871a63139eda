//! One suite, run on every level of isolation. Its scripts need no more than busybox.

mod containers;
mod microvm;
mod suite;
mod unmounted;

use donegate_sandbox::{Engine, Host, Isolation, MicrovmOptions, Sandbox, Spec, owner};
use donegate_testkit::{IMAGE, Podman, guest_kernel};

use crate::support::{Project, as_ordinary_user, variables};

/// An isolation level under test. It must outlive its sandboxes.
enum Level {
    Native,
    Container(Podman, Option<&'static str>),
    Landlock,
    Microvm(MicrovmOptions),
}

impl Level {
    /// The harness's variables hold one that no command may see.
    fn spec(&self, project: &Project) -> Spec {
        let mut env = variables(&[("PATH", "/usr/bin:/bin".as_ref())]);
        env.extend(["SHOP_TOKEN", "CONTAINER_TOKEN"].map(|name| (name.into(), "planted".into())));
        let host = match self {
            Self::Native => Host::discover(&env, &project.source(), &Default::default()),
            Self::Landlock => Host::under_landlock(&env, &project.source(), &Default::default()),
            Self::Microvm(options) => Host::discover(&env, &project.source(), &Default::default())
                .in_microvm(&env, &project.source(), options)
                .unwrap(),
            Self::Container(podman, runtime) => {
                env.extend(podman.variables().map(|(name, value)| (name.into(), value.into())));
                Host::of_image(&env, Engine::Podman, IMAGE, *runtime).unwrap()
            }
        };
        Spec { host, ..project.spec() }
    }

    async fn start(&self, project: &Project) -> Sandbox {
        Sandbox::start(self.spec(project)).await.unwrap()
    }
}

/// Passes Podman's store to a test that runs itself again as a child process.
const SHARED_STORE: &str = "HARNESS_STORE";

fn container(runtime: Option<&'static str>) -> Level {
    let shared = std::env::var_os(SHARED_STORE);
    Level::Container(shared.map_or_else(Podman::with_image, Podman::sharing), runtime)
}

fn emulated() -> MicrovmOptions {
    MicrovmOptions { kernel: Some(guest_kernel()), emulate: true, processors: 1 }
}

fn has_mounts(sandbox: &Sandbox) -> bool {
    *sandbox.isolation() != Isolation::Landlock
}

fn this_test() -> String {
    std::thread::current().name().unwrap().into()
}

/// Landlock alone refuses root, so root hands the running test to another user.
fn landlock() -> Option<Level> {
    if owner().is_none() {
        return Some(Level::Landlock);
    }
    let report = as_ordinary_user(&["--exact", &this_test()]);
    assert!(report.contains(" 1 passed"), "{report}");
    None
}

macro_rules! on_every_level {
    ($($test:ident,)*) => {
        on_level!(native, Some(Level::Native), $($test)*);
        on_level!(podman, Some(container(None)), $($test)*);
        on_level!(gvisor, Some(container(Some("runsc"))), $($test)*);
        on_level!(in_microvm, Some(Level::Microvm(emulated())), $($test)*);
        on_level!(landlock, super::landlock(), $($test)*);
    };
}

macro_rules! on_level {
    ($name:ident, $level:expr, $($test:ident)*) => {
        mod $name {
            use super::*;
            $(
                #[tokio::test]
                async fn $test() {
                    if let Some(level) = $level {
                        suite::$test(&level).await;
                    }
                }
            )*
        }
    };
}

on_every_level!(
    commands_and_jobs_keep_their_streams_and_endings,
    a_time_out_or_a_hang_up_ends_the_whole_tree,
    file_operations_have_the_rights_of_a_command,
    the_host_is_closed_but_for_what_is_shown,
    only_a_port_of_the_harness_can_be_reached,
    each_limit_ends_the_command_that_passes_it,
    all_dies_with_a_harness_that_is_killed,
);
