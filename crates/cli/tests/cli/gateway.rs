//! An outside agent's model calls: curl in the sandbox, and a scripted model outside.

use donegate_core::conversation::Tokens;
use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, driven_by};
use crate::support::{Ended, Machine, shell_agent, shop, wait_until};

const KEY: &str = "planted-key-7c1f09be52d4";
/// `post PATH BODY [curl's options]` prints the answer's body and then its status.
const POST: &str = r#"post() {
  origin=${ANTHROPIC_BASE_URL:-${GOOGLE_GEMINI_BASE_URL:-${OPENAI_BASE_URL%/v1}}} path=$1 body=$2; shift 2
  curl -sNm 60 -w ' <%{http_code}>\n' -H "Authorization: Bearer ${ANTHROPIC_API_KEY:-$OPENAI_API_KEY}" "$origin$path" --data-binary "$body" "$@"
}
ask() { post /v1/chat/completions '{"model":"scripted","messages":[{"role":"user","content":"hi"}]'"$1}"; }
"#;
const USED: Tokens =
    Tokens { input: 1000, cache_read: 9000, cache_write: 0, cache_write_long: 0, output: 50 };

fn machine() -> Machine {
    let mut machine = Machine::with_shop(&[]);
    machine.set("SHOP_KEY", KEY);
    machine
}

/// The agent runs `script` and then fixes the shop, with its output in the patch.
fn task(model: &ScriptedModel, script: &str) -> Value {
    let agent = shell_agent(&format!("{POST}{{ {script}\n}} > seen.txt; {}", shop::FIX));
    driven_by(model, json!({"agent": agent, "models": {"scripted": {"api_key_env": "SHOP_KEY"}}}))
}

fn statuses(machine: &Machine) -> Vec<String> {
    machine
        .patch()
        .lines()
        .filter_map(|line| Some(line.rsplit_once(" <")?.1[..3].to_owned()))
        .collect()
}

#[track_caller]
pub(crate) fn assert_nowhere_in_state(machine: &Machine, secret: &str) {
    let found = Ended::of(machine.program("grep").args(["-rlsF", secret, "state"]));
    assert_eq!(found.stdout, "");
}

#[test]
fn every_api_passes_streamed_or_not_with_the_real_key_and_is_metered() {
    let messages = r#""messages":[{"role":"user","content":"hi"}]"#;
    let with_flag = |path: &str, body: &str| {
        [false, true].map(|stream| {
            format!(r#"post {path} '{{"model":"scripted","stream":{stream},{body}}}'"#)
        })
    };
    let gemini = ["generateContent", "streamGenerateContent?alt=sse"].map(|method| {
        format!(r#"post '/v1beta/models/scripted:{method}' '{{"contents":[{{"parts":[{{"text":"hi"}}]}}]}}'"#)
    });
    let bearer = format!("Bearer {KEY}");
    for (api, calls, header, key) in [
        ("openai-chat", with_flag("/v1/chat/completions", messages), "authorization", &*bearer),
        (
            "openai-responses",
            with_flag("/v1/responses", r#""store":false,"input":[{"role":"user","content":"hi"}]"#),
            "authorization",
            &bearer,
        ),
        (
            "anthropic",
            with_flag("/v1/messages", &format!(r#""max_tokens":9,{messages}"#)),
            "x-api-key",
            KEY,
        ),
        ("gemini", gemini, "x-goog-api-key", KEY),
        ("gemini", with_flag("/v1/chat/completions", messages), "authorization", &bearer),
    ] {
        let (machine, model) = (machine(), ScriptedModel::playing([Turn::text("ok").usage(USED)]));
        let mut task = task(&model, &format!("env | grep planted-; {}", calls.join("; ")));
        task["models"]["scripted"]["api"] = json!(api);
        task["models"]["scripted"]["price"] =
            json!({"input": 10.0, "cache_read": 1.0, "output": 20.0});
        let usage = machine.run(task).exits(0).json()["usage"].take();
        assert_eq!(statuses(&machine), ["200", "200"], "{api}: {:?}", model.refusals());
        let counts = ["steps", "input_tokens", "cache_read_tokens", "output_tokens", "cost_usd"]
            .map(|it| &usage[it]);
        assert_eq!(json!(counts), json!([2, 2000, 18000, 100, 0.04]), "{api}");
        for request in model.requests() {
            assert_eq!(request.headers[header], key, "{api}");
            assert!(!format!("{:?}", request.headers).contains("donegate-attempt"), "{api}");
        }
        // The counts that the gateway asked for on its own are not passed on.
        assert!(!machine.patch().contains(r#""choices":[]"#));
        assert!(!machine.patch().contains("+SHOP_KEY"));
        assert_nowhere_in_state(&machine, KEY);
    }
}

#[test]
fn a_stream_reaches_the_agent_before_it_ends_and_a_hang_up_stays_charged() {
    let (machine, model) =
        (machine(), ScriptedModel::playing([Turn::text("early early ").stalled()]));
    let script = r#"ask ',"stream":true' > /tmp/stream & until grep -qs early /tmp/stream; do sleep 0.02; done"#;
    let mut task = task(&model, script);
    task["budget"] = json!({"time": "50s"});
    let usage = machine.run(task).exits(0).json()["usage"].take();
    assert!(usage["input_tokens"].as_u64() > Some(0), "{usage}");
    assert!(usage["output_tokens"].as_u64() > Some(0), "{usage}");
}

#[test]
fn a_stream_that_breaks_off_breaks_off_for_the_agent_too() {
    let (machine, model) = (machine(), ScriptedModel::playing([Turn::text("half").cut()]));
    machine.run(task(&model, r#"ask ',"stream":true'; echo "curl: $?""#)).exits(0);
    assert!(!machine.patch().contains("+curl: 0"), "{}", machine.patch());
    assert_eq!(machine.events("gateway_reply")[0]["fault"]["kind"], "cut");
}

#[test]
fn each_budget_binds_an_agent_that_has_none() {
    for (budget, limit, calls) in
        [("steps", json!(4), 4), ("tokens", json!(30_000), 3), ("cost_usd", json!(0.03), 2)]
    {
        let (machine, model) = (machine(), ScriptedModel::playing([Turn::text("ok").usage(USED)]));
        let mut task = task(&model, "for n in $(seq 20); do ask; done");
        task["models"]["scripted"]["price"] =
            json!({"input": 10.0, "cache_read": 1.0, "output": 20.0});
        task["budget"] = json!({budget: limit});
        let result = machine.run(task).exits(1).json();
        assert_eq!((&result["stop_reason"], model.request_count()), (&json!(budget), calls));
    }
}

#[test]
fn calls_at_once_cannot_pass_the_step_budget() {
    let (machine, model) = (machine(), ScriptedModel::playing([Turn::silence()]));
    let mut task = task(&model, "for n in $(seq 10); do ask & done; wait");
    task["budget"] = json!({"steps": 3});
    assert_eq!(machine.run(task).exits(1).json()["usage"]["steps"], 3);
    assert!(model.request_count() <= 3);
    assert_eq!(machine.events("gateway_abandon").len(), 3);
}

#[test]
fn what_is_not_inference_on_the_runs_model_is_refused_and_the_run_goes_on() {
    let (machine, model) = (machine(), ScriptedModel::playing([Turn::text("ok")]));
    let script = r#"post /v1/files '{}'
        (OPENAI_API_KEY=another; ask)
        post /v1/chat/completions '{"model":"dearer"}'
        post /v1/messages '{"model":"scripted"}'
        post /v1/chat/completions '{"model":'
        ask ',"background":true'
        ask ',"tools":[{"type":"web_search"}]'
        head -c 34000000 /dev/zero > /tmp/large
        post /v1/chat/completions @/tmp/large
        post /v1/chat/completions @/tmp/large -H 'Transfer-Encoding: chunked'
        for n in $(seq 20); do post /v1/chat/completions '{' -H 'Content-Length: 99' >/dev/null & done
        ask"#;
    let result = machine.run(task(&model, script)).exits(0).says("agent.provider_tools").json();
    assert_eq!(
        statuses(&machine),
        ["404", "401", "403", "403", "400", "400", "400", "413", "413", "200"]
    );
    assert_eq!(model.request_count(), 1);
    assert_eq!(model.refusals().len(), 0);
    assert_eq!(result["usage"]["steps"], 1);
}

#[test]
fn a_tool_declared_in_the_conversation_passes_only_if_it_is_the_agents_own_or_allowed() {
    let script = r#"for tool in '"type":"function","name":"a"' '"type":"web_search"'; do
        post /v1/responses '{"model":"scripted","input":[{"type":"additional_tools","tools":[{'"$tool"'}]}]}' \
          -H 'x-openai-internal-codex-responses-lite: true'
        done"#;
    for (is_allowed, expected) in [(false, ["200", "400"]), (true, ["200", "200"])] {
        let (machine, model) = (machine(), ScriptedModel::playing([Turn::text("ok")]));
        let mut task = task(&model, script);
        task["agent"]["provider_tools"] = json!(is_allowed);
        machine.run(task).exits(0);
        assert_eq!(statuses(&machine), expected);
        assert_eq!(model.request_count(), 1 + usize::from(is_allowed));
        assert_eq!(model.requests()[0].headers["x-openai-internal-codex-responses-lite"], "true");
    }
}

#[test]
fn a_renamed_gemini_model_is_served_by_the_one_that_the_user_chose() {
    let (machine, model) = (machine(), ScriptedModel::playing([Turn::text("ok")]));
    let script = r#"for name in gemini-3.8-flash gemini-3.5-flash-lite gemini-3.1-pro-preview; do
        post /v1beta/models/$name:generateContent '{"contents":[{"parts":[{"text":"hi"}]}]}'
        done"#;
    let mut task = task(&model, script);
    task["models"]["scripted"]["api"] = json!("gemini");
    task["models"]["scripted"]["name"] = json!("gemini-3.5-flash");
    machine.run(task).exits(0);
    assert_eq!(statuses(&machine), ["200", "403", "403"]);
    assert_has(&model.requests()[0].path, "/models/gemini-3.5-flash:generateContent");
}

#[test]
fn a_token_is_worthless_in_the_next_attempt() {
    let (machine, model) = (machine(), ScriptedModel::playing([Turn::text("ok")]));
    let script = r#"[ $DONEGATE_ATTEMPT = 2 ] || { echo $OPENAI_API_KEY > ~/old; exit; }
        (OPENAI_API_KEY=$(cat ~/old); ask); ask"#;
    machine.run(task(&model, script)).exits(0);
    assert_eq!(statuses(&machine), ["401", "200"]);
}

#[test]
fn a_key_that_the_provider_echoes_never_comes_inside() {
    let echo = |status, words: &str| {
        Turn::raw(status, "application/json", json!({"error": {"message": words}}))
    };
    let masked = format!("Wrong key: {}****{}", &KEY[..14], &KEY[20..]);
    let turns = [
        echo(429, KEY).header("retry-after", "7"),
        echo(401, &masked),
        Turn::text(KEY).header("x-request-id", KEY),
    ];
    let (machine, model) = (machine(), ScriptedModel::playing(turns));
    let script = r#"curl() { command curl -i "$@"; }; for n in 1 2 3; do ask; done | tr a-z A-Z"#;
    machine.run(task(&model, script)).exits(0);
    assert_eq!(statuses(&machine), ["429", "401", "200"]);
    assert_has(&machine.patch(), "RETRY-AFTER: 7");
    assert!(!machine.patch().contains("PLANTED"), "{}", machine.patch());
    assert_nowhere_in_state(&machine, KEY);
}

#[test]
fn a_refused_key_ends_the_run_after_one_attempt_and_it_can_be_resumed() {
    let (machine, model) =
        (machine(), ScriptedModel::playing([Turn::status(401), Turn::text("ok")]));
    let result = machine.run(task(&model, "ask | grep '<200>' || exit")).exits(4).json();
    assert_eq!(result["attempts"], 1);
    assert_has(result["stop_message"].as_str().unwrap(), "SHOP_KEY");
    machine.donegate(&["resume", "last"]).exits(0);
}

#[test]
fn a_call_that_a_crash_cuts_off_stays_charged() {
    let (machine, model) =
        (machine(), ScriptedModel::playing([Turn::silence(), Turn::text("ok").usage(USED)]));
    machine.task(task(&model, "ask"));
    let run = machine.start(&["run", "--task", "task.toml"]);
    wait_until(|| model.request_count() == 1);
    drop(run);
    let usage = machine.json(&["resume", "last"])["usage"].take();
    let estimate =
        machine.events("gateway_abandon")[0]["charge"]["tokens"]["input"].as_u64().unwrap();
    assert!(estimate > 0);
    assert_eq!(usage["steps"], 2);
    assert_eq!(usage["input_tokens"], json!(USED.input + estimate));
}

#[test]
fn the_gateway_works_beside_a_list_of_hosts() {
    let (machine, model) = (machine(), ScriptedModel::playing([Turn::text("ok")]));
    let mut task = task(&model, "ask");
    task["policy"] = json!({"network": ["@pypi"]});
    machine.run(task).exits(0);
    assert_eq!((model.request_count(), machine.events("connection").len()), (1, 0));
}

#[test]
fn a_reply_is_charged_in_full_to_an_agent_that_hung_up_on_it() {
    let slow = Turn::text("late").usage(USED).after(std::time::Duration::from_secs(2));
    let (machine, model) = (machine(), ScriptedModel::playing([slow]));
    let script = r#"post /v1/chat/completions '{"model":"scripted","messages":[{"role":"user","content":"hi"}]}' -m 1; ask"#;
    let result = machine.run(task(&model, script)).exits(0).json();
    assert_eq!(result["usage"]["output_tokens"], USED.output * model.request_count() as u64);
}
