use std::fs;
use std::os::unix::fs::symlink;

use donegate_core::policy::PathPolicy;
use donegate_core::settings::PolicySettings;
use donegate_core::verdict::Failure;
use donegate_host::secrets::Secrets;
use donegate_store::blobs::Blobs;
use donegate_testkit::damage::{damage, seeded};
use donegate_workspace::WorkspaceStore;
use proptest::prelude::*;
use tempfile::TempDir;

use super::*;

/// A base of these files, with `secrets/` hidden. A content of `-> TARGET` makes a link.
fn base_of<N: AsRef<str>, C: AsRef<[u8]>>(files: &[(N, C)]) -> (TempDir, Base) {
    let folder = tempfile::tempdir().unwrap();
    let (source, home) = (folder.path().join("repo"), folder.path().join("state"));
    for (name, content) in files {
        let path = source.join(name.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content.as_ref().strip_prefix(b"-> ") {
            Some(target) => symlink(str::from_utf8(target).unwrap(), path).unwrap(),
            None => fs::write(path, content).unwrap(),
        }
    }
    let policy = PolicySettings { hidden: vec!["secrets".into()], ..PolicySettings::default() };
    let workspaces = WorkspaceStore::new(&home, Blobs::open(home.join("blobs")).unwrap());
    let base = workspaces.capture("run", &source, &PathPolicy::new(&policy).unwrap(), &[]);
    (folder, base.unwrap())
}

fn pairs(rules: &[RuleFile]) -> Vec<(&str, &str)> {
    rules.iter().map(|rule| (rule.path.as_str(), rule.text.as_str())).collect()
}

fn ranked(base: &Base, goal: &str, hints: &str) -> Vec<String> {
    survey(base, goal, hints).unwrap().map.into_iter().map(|entry| entry.path).collect()
}

#[test]
fn rules_read_the_same_however_they_were_saved() {
    let utf16 =
        Vec::from_iter("\u{feff}整数\r\nCents\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    let forms = [
        ("AGENTS.md", "整数\nCents\n".as_bytes()),
        ("agents.md", "\u{feff}整数\r\nCents\r\n".as_bytes()),
        ("Claude.MD", &utf16),
        (".claude/CLAUDE.md", "整数\nCents\n".as_bytes()),
    ];
    for (name, content) in forms {
        let (_folder, base) = base_of(&[(name, content), ("SUBAGENTS.md", b"No rule.")]);
        assert_eq!(pairs(&survey(&base, "", "").unwrap().rules), [(name, "整数\nCents\n")]);
    }
}

#[test]
fn nested_rules_come_outermost_first_and_each_text_once() {
    let (_folder, base) = base_of(&[
        ("AGENTS.md", "Top."),
        ("CLAUDE.md", "-> AGENTS.md"),
        ("a/AGENTS.md", "-> ../docs/rules.txt"),
        ("a/CLAUDE.md", "@AGENTS.md\n"),
        ("a/b/AGENTS.md", "Inner."),
        ("a/b/CLAUDE.md", "More."),
        ("a/bb/AGENTS.md", "Beside."),
        ("docs/rules.txt", "Outer."),
    ]);
    assert_eq!(pairs(&survey(&base, "", "").unwrap().rules), [("AGENTS.md", "Top.")]);
    let all = [("a/AGENTS.md", "Outer."), ("a/b/AGENTS.md", "Inner."), ("a/b/CLAUDE.md", "More.")];
    for touched in ["a/b/new.py".into(), "./a/b".into(), base.source().join("a/b/c/d.py")] {
        assert_eq!(pairs(&nested_rules(&base, &touched).unwrap()), all);
    }
    assert_eq!(nested_rules(&base, Path::new("top.py")).unwrap(), []);
}

#[test]
fn no_link_brings_in_what_is_hidden_or_outside() {
    let (_folder, base) = base_of(&[
        ("../outside/SKILL.md", "planted"),
        ("secrets/planted.py", "def planted(): 0"),
        ("AGENTS.md", "-> ../outside/SKILL.md"),
        ("CLAUDE.md", "-> secrets/planted.py"),
        (".agents/skills/out", "-> ../../../outside"),
        ("link.py", "-> secrets/planted.py"),
        ("loop.py", "-> loop.py"),
    ]);
    let findings = survey(&base, "planted", "").unwrap();
    assert_eq!(findings.files, 5);
    assert!(!format!("{findings:?}").contains("planted"), "{findings:?}");
}

#[test]
fn long_rules_are_cut_with_a_word_of_where_the_rest_is() {
    let (_folder, base) = base_of(&[("AGENTS.md", "数".repeat(50_000))]);
    let text = survey(&base, "", "").unwrap().rules.remove(0).text;
    assert!(text.len() < 33_000);
    assert!(text.ends_with("数\n[Cut at 32 KiB. The rest is in AGENTS.md.]"));
}

#[test]
fn skills_are_found_in_the_forms_that_people_write() {
    let (_folder, base) = base_of(&[
        (
            ".agents/skills/colon/SKILL.md",
            "---\nname: colon\ndescription: Use when: money\n---\nBody.\n---\nMore.\n",
        ),
        (
            ".agents/skills/crlf/skill.md",
            "\u{feff}---\r\nName: 'crlf'\r\ndescription: \"Say \\\"hi\\\"\"\r\n---\r\nB\r\n",
        ),
        (
            ".agents/skills/folded/SKILL.md",
            "---\ndescription: >-\n  One\n  two\nmetadata:\n  name: no\n---\nB",
        ),
        (".agents/skills/linked", "-> ../../tools/bare"),
        (".agents/skills/README.md", "No skill."),
        (".claude/skills", "-> ../more"),
        ("more/colon/SKILL.md", "---\nname: colon\ndescription: Loses\n---\nB"),
        ("more/own/SKILL.md", "---\nname: own\ndescription: Wraps\n  on\n---\nB"),
        ("tools/bare/SKILL.md", "# No front matter\nB"),
    ]);
    let skills = survey(&base, "", "").unwrap().skills;
    let found = Vec::from_iter(skills.iter().map(|s| format!("{}={}", s.name, s.description)));
    let expected = [
        "colon=Use when: money",
        "crlf=Say \"hi\"",
        "folded=One two",
        "linked=No front matter",
        "own=Wraps on",
    ];
    assert_eq!(found, expected);
    assert_eq!(skill_body(&base, "Colon").unwrap().unwrap(), "Body.\n---\nMore.");
    assert_eq!(skill_body(&base, "../../tools/bare").unwrap(), None);
}

const SHOP: &[(&str, &str)] = &[
    ("CHANGES.md", "The discount is applied twice. The discount, the discount."),
    ("shop/cart.py", "class Cart:\n  def add(s): 0\n  def apply_discount(s): 0\n"),
    ("shop/mail.py", "def send(): 0  # tells of a discount\n"),
    ("shop/tax.py", "def vat(): 0\n"),
    ("tests/test_cart.py", "def test_discount_is_applied(): apply_discount()\n"),
    ("vendor/discount.py", "def apply_discount(): 0\n"),
];

#[test]
fn the_code_that_a_goal_speaks_of_comes_before_its_tests_and_documents() {
    let (_folder, base) = base_of(SHOP);
    let map = survey(&base, "applyDiscount() takes the discount off twice", "").unwrap().map;
    assert_eq!((map[0].path.as_str(), map.len()), ("shop/cart.py", SHOP.len()));
    assert_eq!(map[0].symbols, ["Cart.apply_discount", "Cart", "Cart.add"]);
}

#[test]
fn a_traceback_decides_where_the_goal_says_nothing() {
    let (_folder, base) = base_of(SHOP);
    assert_eq!(ranked(&base, "Fix it", "")[0], "shop/cart.py");
    let traceback = format!("File \"{}/shop/tax.py\", line 1", base.source().display());
    assert_eq!(ranked(&base, "Fix it", &traceback)[0], "shop/tax.py");
}

#[test]
fn a_large_repository_gives_a_bounded_map_that_finds_a_word_in_the_text() {
    let mut files =
        Vec::from_iter((0..600).map(|n| (format!("src/m{n}.rs"), format!("fn f{n}() {{}}"))));
    files.push(("src/z.rs".into(), "// 折扣\nfn last() {}".into()));
    let (_folder, base) = base_of(&files);
    let findings = survey(&base, "修复折扣", "").unwrap();
    assert_eq!((findings.files, findings.map.len()), (601, 400));
    assert_eq!(findings.map[0], MapEntry { path: "src/z.rs".into(), symbols: vec!["last".into()] });
    assert_eq!(findings.map.iter().filter(|entry| !entry.symbols.is_empty()).count(), 50);
}

#[test]
fn excerpts_are_the_failing_test_and_the_block_that_it_calls() {
    let filler = String::from_iter((0..60).map(|n| format!("def other{n}():\n    pass\n\n")));
    let cart = format!("{filler}def apply_discount(price):\n    return price\n\n{filler}");
    let tests = "def test_a():\n    pass\n\ndef test_b():\n    assert apply_discount(1) == 0\n";
    let files = [("cart.py", cart.as_str()), ("test_cart.py", tests), ("secrets/a.py", tests)];
    let (_folder, base) = base_of(&files);
    let failure = |id: &str, location: &str| Failure {
        id: id.into(),
        message: String::new(),
        location: Some(location.into()),
    };
    let failures = [
        failure("test_cart.py::test_b[1]", "cart.py:182"),
        failure("test_cart.py::test_b[2]", "cart.py:182"),
        failure("secrets/a.py", "secrets/a.py:1"),
    ];
    let map = survey(&base, "Fix it", "").unwrap().map;
    let clues = Clues { goal: "Fix it", hints: "", failures: &failures, command: "", map: &map };
    let shown = excerpts(&base, &clues, &Secrets::default()).unwrap();
    let [test, source] = &shown[..] else { panic!("{shown:#?}") };
    assert_eq!((test.path.as_str(), test.first, test.last), ("test_cart.py", 4, 5));
    assert!(source.text.contains("def apply_discount") && source.last - source.first < 50);
}

const SOURCES: [(&str, &str); 5] = [
    ("a.py", "@x\nclass Cart:\n    def total(s):\n        return f'{s}'\ndef 折扣(): 0\n"),
    ("a.rs", "struct Cart<T>(T);\nimpl<T> Sum for Cart<T> { fn total() { r#\"é\"#; } }\n"),
    ("a.go", "package a\ntype Cart struct{}\nfunc (c *Cart) Total() {}\n"),
    ("a.js", "class Cart { total() { return `${1}` } }\nexports.pay = function () {}\n"),
    ("a.tsx", "export type Id = 1\nexport function Page<T>() { return <b>é</b> }\n"),
];
const SKILL: &str =
    "---\nname: 'it''s'\ndescription: >-\n  Use when: \"折扣\"\n  twice\n---\n# Body\n---\nMore.\n";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_source_gives_only_names_that_it_holds(
        (path, source) in prop::sample::select(&SOURCES[..]),
        damage in damage(),
    ) {
        let text = String::from_utf8_lossy(&damage.of(source)).into_owned();
        for symbol in symbols::defined_in(path, &text) {
            prop_assert!(symbol.split('.').all(|name| !name.is_empty() && text.contains(name)));
        }
        let query = rank::Query::new(&text, source);
        let counts = query.count(&text);
        prop_assert!(query.among([&counts].into_iter()).of_text(&counts).is_finite());
    }

    #[test]
    fn a_damaged_skill_is_still_listed_on_one_short_line(damage in damage()) {
        let text = String::from_utf8_lossy(&damage.of(SKILL)).into_owned();
        if let Some((skill, _)) = skills::parse(Path::new("a/SKILL.md"), &text) {
            let line = skill.name + &skill.description;
            prop_assert!(line.chars().count() <= 64 + 1024 && !line.contains(char::is_control));
        }
    }
}
