//! What a model call sends, and its manifest.

use crate::agent::{ModelCall, Purpose, ThreadId};
use crate::context::{Manifest, ManifestEntry, Omission, Piece, PieceKind};
use crate::conversation::{Message, Request};
use crate::digest::Digest;
use crate::run::State;
use crate::thread::Turn;

impl State {
    /// The call that a thread has under way, and all that it sends.
    pub fn request(&self, thread: ThreadId) -> Option<(&ModelCall, Request)> {
        let thread = self.agent.threads.get(&thread)?;
        let call = thread.calling.as_ref()?;
        let request = match call.purpose {
            Purpose::Work => thread.request(),
            Purpose::Summary { keep_from } => {
                thread.summary_request(keep_from, self.request_capacity(&call.model) / 5 * 4)
            }
        };
        Some((call, request))
    }

    /// The manifest of a call in flight. For a past call, fold the log up to its `model_call`.
    pub fn manifest(&self, call: &ModelCall) -> Option<Manifest> {
        let (thread, (_, request)) =
            (self.agent.threads.get(&call.thread)?, self.request(call.thread)?);
        let mut pieces = vec![Piece::new(PieceKind::System, "donegate", request.system)];
        let mut left_out = Vec::new();
        if call.purpose == Purpose::Work {
            let names: Vec<&str> = thread.tools.iter().map(|tool| tool.name()).collect();
            let tools = serde_json::to_string(&request.tools).ok()?;
            pieces.push(Piece::new(PieceKind::Tools, names.join(", "), tools));
            pieces.extend(thread.opening.pieces.iter().cloned());
            pieces.extend(thread.turns.iter().flat_map(Turn::pieces));
            left_out.extend(thread.opening.left_out.iter().cloned());
            left_out.extend(thread.turns.iter().filter_map(|turn| self.clipped(turn)));
        } else if let [Message::User { text }] = request.messages.as_slice() {
            pieces.push(Piece::new(PieceKind::Reply, "the turns to be dropped", text));
        }
        let window = self.window(&call.model);
        let entry = |Piece { kind, source, text }| {
            let bytes = text.len();
            ManifestEntry {
                kind,
                source,
                hash: Digest::of(text),
                bytes,
                tokens: window.tokens(bytes),
            }
        };
        let pieces = pieces.into_iter().map(entry).collect();
        Some(Manifest { call: call.clone(), pieces, left_out })
    }

    fn clipped(&self, turn: &Turn) -> Option<Omission> {
        let Turn::Result { number, tool, .. } = turn else { return None };
        let blob = self.agent.outputs.get(number)?.short();
        let reason = format!("too long to show whole; kept as blob {blob}");
        let source = format!("call {number}, {tool}");
        Some(Omission { kind: PieceKind::ToolResult, source, reason })
    }
}
