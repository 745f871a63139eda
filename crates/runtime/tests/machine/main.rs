//! The run's state machine against a world that answers at random, crashes and interferes.

#![allow(clippy::unwrap_used)]

mod world;

use std::collections::{BTreeMap, BTreeSet};

use donegate_core::agent::{Purpose, ThreadId};
use donegate_core::conversation::Message;
use donegate_core::run::{Event, Input, Record, State, Status, Steering};
use donegate_core::settings::{Api, ModelSettings};
use donegate_core::verdict::Verdict;
use donegate_model::Client;
use donegate_testkit::check_request;

use world::{GOAL, RULES, World};

fn worlds() -> impl Iterator<Item = World> {
    (0..120).map(World::run)
}

#[test]
fn every_request_is_one_that_each_api_accepts() {
    let mut compactions = 0;
    for world in worlds() {
        for (sent, api) in world.sent.iter().flat_map(|sent| APIS.map(|api| (sent, api))) {
            let model = ModelSettings { api, name: "m".into(), ..ModelSettings::default() };
            let refusal = check_request(api, &Client::body(&model, &sent.request));
            assert_eq!(refusal, Ok(()), "seed {}, step {}, {api:?}", world.seed, sent.call.step);
        }
        compactions += world.count(|event| matches!(event, Event::Compaction { .. }));
    }
    assert!(compactions > 200, "only {compactions} compactions were tried");
}

const APIS: [Api; 3] = [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic];

#[test]
fn the_goal_rules_plan_and_last_feedback_survive_word_for_word() {
    for world in worlds() {
        let main = world.sent.iter().filter(|it| it.call.thread == ThreadId::MAIN);
        for sent in main.filter(|it| it.call.purpose == Purpose::Work) {
            let text = serde_json::to_string(&sent.request.messages).unwrap();
            for kept in [GOAL, RULES].into_iter().chain(sent.to_keep.iter().map(String::as_str)) {
                assert!(
                    text.contains(kept),
                    "seed {}, step {}: {kept}",
                    world.seed,
                    sent.call.step
                );
            }
        }
    }
}

#[test]
fn between_compactions_a_request_only_extends_the_last() {
    for world in worlds() {
        let mut last: BTreeMap<ThreadId, &[Message]> = BTreeMap::new();
        for record in &world.records {
            match &record.event {
                Event::Compaction { thread, .. } => drop(last.remove(thread)),
                Event::ModelCall(call) if call.purpose == Purpose::Work => {
                    let Some(sent) = world.sent.iter().find(|it| it.call == *call) else {
                        continue;
                    };
                    let before =
                        last.insert(call.thread, &sent.request.messages).unwrap_or_default();
                    assert!(sent.request.messages.starts_with(before), "seed {}", world.seed);
                }
                _ => {}
            }
        }
    }
}

#[test]
fn every_call_gets_one_result_and_no_budget_is_passed() {
    let mut endings = BTreeSet::new();
    for world in worlds() {
        let (mut started, mut answered) = (BTreeSet::new(), BTreeSet::new());
        for record in &world.records {
            match record.event {
                Event::ToolCall { call, .. } => {
                    assert!(started.insert(call), "seed {}", world.seed)
                }
                Event::ToolResult { call, .. } => {
                    assert!(answered.insert(call), "seed {}", world.seed)
                }
                _ => {}
            }
        }
        assert!(started.is_subset(&answered), "seed {}", world.seed);
        let (result, budget) = (world.state.result(), &world.state.settings.budget);
        assert!(result.attempts <= budget.attempts && result.usage.steps <= budget.steps);
        assert!(result.usage.risky_actions <= budget.risky_actions);
        assert!(result.success || !result.remaining.is_empty(), "seed {}", world.seed);
        endings.extend(result.stop_reason);
    }
    assert!(endings.len() >= 7, "the worlds ended in only these ways: {endings:?}");
}

#[test]
fn a_run_is_verified_only_by_a_pass_on_its_own_tree_that_no_review_blocks() {
    let mut verified = 0;
    for world in worlds().filter(|world| world.state.result().success) {
        let events = || world.records.iter().rev().map(|record| &record.event);
        let last = events().find_map(|event| match event {
            Event::Verification { tree, verification } => Some((Some(*tree), verification.verdict)),
            _ => None,
        });
        assert_eq!(last, Some((world.state.tree(), Verdict::Pass)), "seed {}", world.seed);
        let review = world.state.result().review;
        assert_eq!(
            review.is_some(),
            world.state.settings.reviewer().is_some(),
            "seed {}",
            world.seed
        );
        assert!(review.iter().flat_map(|it| &it.findings).all(|finding| !finding.blocking));
        verified += 1;
    }
    assert!(verified >= 10, "only {verified} runs were verified");
}

#[test]
fn only_a_review_of_its_own_tree_can_be_accepted_and_that_is_no_success() {
    let mut accepted = 0;
    for mut world in worlds() {
        let (before, now) = (world.state.result(), world.state.clock);
        let events = world.state.advance(Input::Accept { by: "a reader".into() }, now);
        let after = world.state.result();
        if before.status != Status::NeedsReview {
            assert!(events.is_empty() && after == before, "seed {}", world.seed);
            continue;
        }
        let verdict = before.final_verification.unwrap();
        assert_eq!(
            (world.state.judged_tree(), verdict.verdict),
            (world.state.tree(), Verdict::Review)
        );
        assert_eq!((after.status, after.success), (Status::Accepted, false), "seed {}", world.seed);
        assert_eq!(after.acceptance.unwrap().items, verdict.findings);
        world
            .state
            .advance(Input::Steer(Steering::Message { text: "More.".into(), by: None }), now);
        assert_eq!(world.state.result().acceptance, None, "seed {}", world.seed);
        accepted += 1;
    }
    assert!(accepted >= 5, "only {accepted} runs needed review");
}

#[test]
fn a_stored_log_folds_to_the_same_result() {
    for world in worlds() {
        let mut folded = State::new(world.state.id.clone());
        for record in &world.records {
            folded.apply(
                &serde_json::from_str::<Record>(&serde_json::to_string(record).unwrap()).unwrap(),
            );
        }
        assert_eq!(folded.result(), world.state.result(), "seed {}", world.seed);
    }
}
