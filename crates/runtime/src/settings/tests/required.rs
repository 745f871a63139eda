use donegate_core::settings::Level;

use super::*;

fn level(fixture: &Fixture) -> Level {
    fixture.settings().sandbox.isolation
}

fn requiring(entry: &str) -> Fixture {
    Fixture::new().file(USER_FILE, format!("sandbox.require = [{{{entry}}}]"))
}

#[test]
fn a_required_level_holds_whatever_later_layers_say() {
    let lowering = "[sandbox]\nrequire = []\nisolation = 'podman'\nimage = 'a'";
    let settings = requiring("level = 'microvm'").task(lowering).settings();
    assert_eq!((settings.sandbox.isolation, &settings.sandbox.image), (Level::Microvm, &None));
    let flags = [Flag::parse("sandbox.isolation=native").unwrap()];
    let amended = amend(&settings, &flags, &Env::new()).unwrap();
    assert_eq!(amended.sandbox.isolation, Level::Microvm);

    assert_eq!(level(&requiring("level = 'native'").task(lowering)), Level::Podman);
    assert_eq!(
        level(&requiring("level = 'native'").set("sandbox.isolation=landlock")),
        Level::Native
    );
}

#[test]
fn a_level_can_be_required_of_a_repository_or_of_a_goal_from_outside() {
    let outside = requiring("level = 'microvm', outside_text = true");
    assert_eq!(level(&outside), Level::Native);
    assert_eq!(level(&outside.task("goal_is_outside_text = true")), Level::Microvm);

    let linked = requiring("level = 'microvm', repo = '~/link'");
    assert_eq!(level(&linked), Level::Native);
    std::os::unix::fs::symlink(linked.path("repo"), linked.path("home/link")).unwrap();
    assert_eq!(level(&linked), Level::Microvm);
    let forge = requiring("level = 'microvm', repo = 'https://forge.invalid'").json();
    assert_eq!(forge["sandbox"]["require"][0]["repo"], "https://forge.invalid");
    assert_eq!(forge["sandbox"]["isolation"], "native");
}

#[test]
fn an_untrusted_file_may_raise_its_level_and_never_lower_it() {
    assert_eq!(level(&Fixture::new().repo_file("sandbox.isolation = 'microvm'")), Level::Microvm);
    for line in ["isolation = 'native'", "emulate = true", "kernel = 'vmlinuz'", "processors = 5"] {
        let fixture = Fixture::new().file(USER_FILE, "sandbox.isolation = 'microvm'");
        let error = fixture.repo_file(&format!("sandbox.{line}")).error();
        assert_eq!(error.kind, ErrorKind::Untrusted, "{line}: {error}");
    }
}
