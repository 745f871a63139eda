//! The manual against the binary: its generated pages, its links, and its examples.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Ended, Machine, commands_in};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const COMMAND: &str = "UPDATE_DOCS=1 cargo test --workspace --test cli manual::";

fn assert_current(page: &str, text: &str) {
    let path = Path::new(ROOT).join(page);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, text).unwrap();
    } else {
        assert!(fs::read_to_string(path).unwrap() == text, "{page} is out of date. Run: {COMMAND}");
    }
}

/// The help of a command and of all below it.
fn reference(machine: &Machine, words: &[&str]) -> String {
    let help = machine.donegate(&[words, &["--help"]].concat()).exits(0).stdout;
    let lines = Vec::from_iter(help.lines().map(str::trim_end));
    let title = [&["donegate"], words].concat().join(" ");
    let mut page = format!("\n## {title}\n\n```text\n{}\n```\n", lines.join("\n"));
    for name in commands_in(&help) {
        page += &reference(machine, &[words, &[name]].concat());
    }
    page
}

#[test]
fn the_references_are_current() {
    let machine = Machine::new();
    let head = format!("# Commands\n\n<!-- Generated: {COMMAND} -->\n");
    assert_current("docs/commands.md", &(head + &reference(&machine, &[])));
    let schema = machine.donegate(&["generate", "schema"]).exits(0).stdout;
    assert_current("docs/settings.schema.json", &schema);
}

#[test]
fn completions_load_and_each_command_has_a_man_page() {
    let machine = Machine::new();
    machine.write("script", machine.donegate(&["generate", "completions", "bash"]).exits(0).stdout);
    let complete = ". ./script; COMP_WORDS=(donegate run --ver) COMP_CWORD=2; \
                    _donegate donegate --ver run; echo ${COMPREPLY[@]}";
    assert_eq!(Ended::of(machine.program("bash").args(["-c", complete])).stdout, "--verify\n");
    machine.donegate(&["generate", "man", "man"]).exits(0);
    assert!(machine.read("man/donegate-release-gate.1").contains(".SH SYNOPSIS"));
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let files =
        [".", "docs", "docs/runners"].map(|it| fs::read_dir(Path::new(ROOT).join(it)).unwrap());
    let paths = files.into_iter().flatten().map(|entry| entry.unwrap().path());
    let pages = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let start = format!("{language}\n");
    page.split("\n```").skip(1).step_by(2).filter_map(|it| it.strip_prefix(&start)).collect()
}

#[test]
fn every_link_leads_somewhere() {
    for (path, page) in pages() {
        let prose: String = page.split("\n```").step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|it| it.split([')', '#']).next());
        for link in links.filter(|it| !it.is_empty() && !it.contains("://")) {
            assert!(path.with_file_name(link).exists(), "{} links to {link}", path.display());
        }
    }
}

#[test]
fn every_command_line_in_an_example_has_known_words_and_flags() {
    let (machine, mut seen) = (Machine::new(), 0);
    for (path, page) in pages() {
        let lines = blocks(&page, "sh").join("\n").replace("\\\n", " ");
        for line in lines.lines().filter_map(|line| line.strip_prefix("donegate ")) {
            let words = shlex::split(line).unwrap();
            let words = words
                .iter()
                .take_while(|it| !["|", "||", ">", ">&2", "&&", "&", "--"].contains(&it.as_str()));
            // The words before `--help` are parsed, and nothing is run.
            let ended = Ended::of(machine.command(&[]).args(words).arg("--help"));
            assert_eq!(ended.exit, Some(0), "{}: {line}\n{}", path.display(), ended.stderr);
            seen += 1;
        }
    }
    assert!(seen > 20, "{seen}");
}

#[test]
fn the_first_task_goes_as_its_page_says() {
    let (mut machine, binary) = (Machine::new(), Path::new(env!("CARGO_BIN_EXE_donegate")));
    machine.set("PATH", format!("{}:/usr/bin:/bin", binary.parent().unwrap().display()));
    let page = fs::read_to_string(Path::new(ROOT).join("docs/first-task.md")).unwrap();
    // The rest needs a hosted model.
    let script = blocks(page.split_once("\n## With a model").unwrap().0, "sh").join("\n");
    let ended = Ended::of(machine.program("bash").args(["-ec", &script])).exits(0);
    for line in blocks(&page, "text").into_iter().flat_map(str::lines) {
        assert!(format!("{}{}", ended.stdout, ended.stderr).contains(line), "{line}\n{ended:#?}");
    }
    assert!(machine.read("shop/shop.py").ends_with("return price - off\n"));
}

#[test]
fn the_ablations_of_the_example_suite_run_as_their_page_says() {
    let (mut machine, binary) = (Machine::new(), Path::new(env!("CARGO_BIN_EXE_donegate")));
    machine.set("PATH", format!("{}:/usr/bin:/bin", binary.parent().unwrap().display()));
    let page = fs::read_to_string(Path::new(ROOT).join("docs/evals.md")).unwrap();
    let script = blocks(&page, "sh").into_iter().find(|it| it.contains("examples/evals")).unwrap();
    // A quarter of the tasks, once each.
    let script = script.replace("--repeat 5", "--repeat 1");
    let script = format!("cp -r \"$0/examples\" . && rm examples/evals/suite/[c-z]*\n{script}");
    let ended = Ended::of(machine.program("bash").args(["-ec", &script, ROOT])).exits(0);
    assert_eq!(ended.stdout.matches("False passes").count(), 4, "{}", ended.stdout);
}

#[test]
fn every_example_of_settings_fits_the_schema() {
    let schema = Machine::new().donegate(&["generate", "schema"]).exits(0).json();
    let (schema, mut seen) = (jsonschema::validator_for(&schema).unwrap(), 0);
    for (path, page) in pages() {
        for block in blocks(&page, "toml") {
            let settings = toml::from_str::<serde_json::Value>(block).map_err(|it| it.to_string());
            let fits = settings.and_then(|it| schema.validate(&it).map_err(|it| it.to_string()));
            assert_eq!(fits, Ok(()), "{}:\n{block}", path.display());
            seen += 1;
        }
    }
    assert!(seen > 20, "{seen}");
}
