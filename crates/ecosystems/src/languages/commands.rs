//! One set of commands for all the languages at a project's top.

use std::path::Path;

use super::ECOSYSTEMS;
use crate::ecosystem::Detected;
use crate::machine::{Machine, Project};

/// A guess from this rank on counts only if there is no other: a makefile usually calls the other
/// runners, and a stray test file makes no project.
const LAST_RESORT: u8 = 75;

/// Guesses a project's commands from its files, and runs nothing.
pub fn detect_commands(machine: &dyn Machine, root: &Path) -> Option<Detected> {
    let project = Project { machine, root };
    let mut guesses = Vec::from_iter(ECOSYSTEMS.iter().filter_map(|ecosystem| {
        let mut detectors = ecosystem.detectors.to_vec();
        detectors.sort_by_key(|(rank, _)| *rank);
        detectors.into_iter().find_map(|(rank, detect)| Some((rank, detect(&project)?)))
    }));
    guesses.sort_by_key(|(rank, _)| *rank);
    guesses.truncate(guesses.iter().filter(|(rank, _)| *rank < LAST_RESORT).count().max(1));
    let mut all = Vec::from_iter(guesses.into_iter().map(|(_, found)| found));
    if all.len() > 1 { Some(together(&all)) } else { all.pop() }
}

fn together(all: &[Detected]) -> Detected {
    let in_turn = |step: fn(&Detected) -> Option<&str>| {
        let steps = Vec::from_iter(all.iter().filter_map(step).map(|it| format!("( {it} )")));
        (!steps.is_empty()).then(|| steps.join(" && "))
    };
    // A suite that fails must not keep the others out of the baseline.
    let suites = Vec::from_iter(all.iter().map(|it| format!("{} || code=$?", it.command)));
    Detected {
        command: format!("code=0; {}; exit $code", suites.join("; ")),
        evidence: Vec::from_iter(all.iter().map(|it| it.evidence.as_str())).join(", "),
        setup: in_turn(|it| it.setup.as_deref()),
        setup_network: all.iter().flat_map(|it| it.setup_network.iter().copied()).collect(),
        build: in_turn(|it| it.build.as_deref()),
    }
}
