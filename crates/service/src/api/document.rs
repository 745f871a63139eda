//! The OpenAPI document. Paths come from the handlers, and schemas from the types that they send.

use donegate_core::run::RunResult;
use donegate_core::settings::Settings;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use utoipa::openapi::OpenApi;

use super::approvals::Denial;
use crate::access::{Minted, NewToken, Token};
use crate::cases::{
    Accept, Approval, Context, Decided, EvalRow, EvalView, Evidence, Fork, Message, NewDelivery,
    NewEval, NewRelease, NewVerdict, Page, ReleaseRow, ReleaseView, Resume, RolloutView, Table,
};
use crate::{Caller, Error};

pub(super) fn complete(routes: &OpenApi) -> Value {
    let mut paths = json!(routes.paths);
    for (path, operations) in paths.as_object_mut().into_iter().flatten() {
        let operations = operations.as_object_mut().into_iter().flat_map(|it| it.values_mut());
        operations.for_each(|operation| add_common_fields(path, operation));
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "donegate", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas(),
        },
    })
}

fn add_common_fields(path: &str, operation: &mut Value) {
    for reply in operation["responses"].as_object_mut().into_iter().flat_map(|it| it.values_mut()) {
        if reply["description"].as_str().is_none_or(str::is_empty) {
            reply["description"] = "Done".into();
        }
    }
    let error = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}});
    for (statuses, meaning) in [
        ("4XX", "Nothing was done. A 429 has `Retry-After`"),
        ("503", "The server could not do it just now"),
    ] {
        operation["responses"][statuses] = json!({"description": meaning, "content": error});
    }
    operation["tags"] = json!([path.split('/').nth(2).unwrap_or("upkeep")]);
    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| {
        let (kind, meaning) = match name {
            "run" => ("string", "An id, the start of one, or `last`"),
            "release" | "other" => ("string", "An id, the start of one, or a name"),
            "step" => ("integer", "The number of a model call, from 1"),
            _ => ("string", "An id"),
        };
        json!({"name": name, "in": "path", "required": true, "description": meaning, "schema": {"type": kind}})
    });
    let others = operation["parameters"].as_array().into_iter().flatten().cloned();
    operation["parameters"] = in_path.chain(others).collect();
}

fn schemas() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let mut generator = settings.into_generator();
    macro_rules! describe {
        ($($type:ty),*) => { $(generator.subschema_for::<$type>();)* };
    }
    describe!(Error, Caller, NewToken, Minted, Page<Token>);
    describe!(Page<RunResult>, Page<Value>, Evidence, Context, Resume, Message, Fork);
    describe!(Page<Approval>, Denial, Decided, Accept, NewVerdict, NewDelivery);
    describe!(NewRelease, Page<ReleaseRow>, ReleaseView, RolloutView);
    describe!(NewEval, Page<EvalRow>, EvalView);
    let tokens = generator.subschema_for::<Vec<Token>>();
    let differences = generator.subschema_for::<Vec<Table>>();
    let mut schemas = Value::from(generator.take_definitions(true));
    (schemas["Tokens"], schemas["Differences"]) = (tokens.into(), differences.into());
    schemas["Task"] = task();
    schemas
}

/// The schema of a task: the settings that an untrusted layer may set, with their `x-safe` marks.
fn task() -> Value {
    let inline = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let mut task = Value::from(inline.into_generator().subschema_for::<Settings>());
    keep_safe(&mut task);
    let text = |meaning: &str| json!({"type": "string", "description": meaning});
    task["properties"]["repo"] =
        text("The whole path of a repository on the server, or a git URL.");
    task["properties"]["release"] = text("A release's id, or a name for what it serves now.");
    task["properties"]["canary_key"] = text("Runs with one key get one release during a canary.");
    task["required"] = json!(["repo"]);
    task["description"] = "Settings. `x-safe` says how a task may change the operator's.".into();
    task
}

/// Drops unsafe fields, and defaults, which the operator overrides. Returns whether any is left.
fn keep_safe(schema: &mut Value) -> bool {
    schema.as_object_mut().map(|schema| schema.remove("default"));
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    let has_safe_field = fields.is_some_and(|fields| {
        fields.retain(|_, field| keep_safe(field));
        !fields.is_empty()
    });
    has_safe_field || schema.get("x-safe").is_some()
}
