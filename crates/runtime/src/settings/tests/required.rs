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

#[test]
fn an_address_covers_its_clones_and_one_without_a_scheme_is_refused() {
    let fixture = requiring("level = 'microvm', repo = 'https://forge.invalid/team/shop'");
    let git = |args: &[&str]| {
        let mut git = std::process::Command::new("git");
        git.env_clear().env("PATH", "/usr/bin:/bin").current_dir(fixture.path("repo"));
        assert!(git.args(args).output().unwrap().status.success());
    };
    git(&["init"]);
    git(&["remote", "add", "origin", "git@forge.invalid:team/shop-two.git"]);
    assert_eq!(level(&fixture), Level::Native);
    git(&["remote", "add", "upstream", "git@forge.invalid:team/shop.git"]);
    assert_eq!(level(&fixture), Level::Microvm);

    let error = requiring("level = 'microvm', repo = 'forge.invalid/team/shop'").error();
    assert!(error.to_string().contains("https://HOST/PATH"), "{error}");
}

#[test]
fn no_flag_takes_a_run_out_of_its_microvm_or_makes_its_goal_the_users() {
    for (key, began, lower) in
        [("sandbox.isolation", "microvm", "native"), ("goal_is_outside_text", "true", "false")]
    {
        let run = Fixture::new().set(&format!("{key}={began}")).settings();
        let with = |flag: &str| amend(&run, &[Flag::parse(flag).unwrap()], &Env::new());
        let error = with(&format!("{key}={lower}")).unwrap_err().to_string();
        assert!(error.contains(key) && error.contains("cannot be lowered"), "{error}");
        assert!(with("sandbox.emulate=true").is_ok());
    }
}
