//! An account of what one model call saw.

use serde::{Deserialize, Serialize};

use super::{Omission, Piece, PieceKind};
use crate::agent::{ModelCall, Purpose, Turn};
use crate::conversation::Message;
use crate::digest::Digest;
use crate::run::State;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub call: ModelCall,
    /// In the order of the request.
    pub pieces: Vec<Entry>,
    pub left_out: Vec<Omission>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub kind: PieceKind,
    pub source: String,
    pub hash: Digest,
    pub bytes: usize,
    /// Estimated from the provider's count of the request before.
    pub tokens: u64,
}

impl State {
    /// Of a call that is under way: fold the log up to its `model_call` to get it afterwards.
    pub fn manifest(&self, call: &ModelCall) -> Option<Manifest> {
        let (thread, (_, request)) = (self.threads.get(&call.thread)?, self.request(call.thread)?);
        let mut pieces = vec![Piece::new(PieceKind::System, "donegate", request.system)];
        let mut left_out = Vec::new();
        if call.purpose == Purpose::Work {
            let names: Vec<&str> = thread.tools.iter().map(|tool| tool.name()).collect();
            let tools = serde_json::to_string(&request.tools).ok()?;
            pieces.push(Piece::new(PieceKind::Tools, names.join(", "), tools));
            pieces.extend(thread.opening.pieces.iter().cloned());
            pieces.extend(thread.turns.iter().flat_map(pieces_of));
            left_out.extend(thread.opening.left_out.iter().cloned());
            left_out.extend(thread.turns.iter().filter_map(|turn| self.clipped(turn)));
        } else if let [Message::User { text }] = request.messages.as_slice() {
            pieces.push(Piece::new(PieceKind::Reply, "the turns to be dropped", text));
        }
        let window = self.window(&call.model);
        let entry = |Piece { kind, source, text }| {
            let bytes = text.len();
            Entry { kind, source, hash: Digest::of(text), bytes, tokens: window.tokens(bytes) }
        };
        Some(Manifest {
            call: call.clone(),
            pieces: pieces.into_iter().map(entry).collect(),
            left_out,
        })
    }

    fn clipped(&self, turn: &Turn) -> Option<Omission> {
        let Turn::Result { number, tool, .. } = turn else { return None };
        let reason =
            format!("too long to show whole; kept as blob {}", self.outputs.get(number)?.short());
        Some(Omission {
            kind: PieceKind::ToolResult,
            source: format!("call {number}, {tool}"),
            reason,
        })
    }
}

fn pieces_of(turn: &Turn) -> Vec<Piece> {
    match turn {
        Turn::Notices(pieces) => pieces.clone(),
        Turn::Reply { step, .. } => {
            vec![Piece::new(PieceKind::Reply, format!("step {step}"), turn.as_text())]
        }
        Turn::Result { number, tool, text, .. } => {
            vec![Piece::new(PieceKind::ToolResult, format!("call {number}, {tool}"), text)]
        }
    }
}
