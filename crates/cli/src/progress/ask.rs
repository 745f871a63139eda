//! Prompts the person at the terminal for an approval or an answer.

use std::io;
use std::sync::Arc;

use donegate_core::run::{RequestKind, Resolution, Waiting};
use donegate_runtime::driver::Asker;
use rustix::termios::{QueueSelector, tcflush};

use super::{HiddenSpinner, LiveView, keyboard};
use crate::{print, render};

pub(super) fn at_terminal(view: Arc<LiveView>, user: String) -> Asker {
    Arc::new(move |request| {
        let (view, user) = (view.clone(), user.clone());
        Box::pin(async move {
            let _prompt = view.prompt.lock().await;
            let _quiet = HiddenSpinner::begin(view.clone());
            ask(&request, user).await
        })
    })
}

async fn ask(request: &Waiting, by: String) -> Option<Resolution> {
    // Discard earlier input, so that a stray "yes" cannot approve a request that it never saw.
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    render::request_lines(request).into_iter().for_each(print::note);
    if request.kind == RequestKind::Question {
        print::note("Type your answer, or nothing to leave it for later:");
        let text = keyboard::line().await?.trim().to_owned();
        return (!text.is_empty()).then_some(Resolution::Answered { by, text });
    }
    loop {
        print::note("Approve? Type yes, no (with a reason if you like), or later:");
        let line = keyboard::line().await?;
        let (word, rest) = line.trim().split_once([' ', ',']).unwrap_or((line.trim(), ""));
        let reason = Some(rest.trim().to_owned()).filter(|reason| !reason.is_empty());
        match word.to_lowercase().as_str() {
            "y" | "yes" if reason.is_none() => return Some(Resolution::Approved { by }),
            "n" | "no" => return Some(Resolution::Denied { by, reason }),
            "l" | "later" => return None,
            _ => {}
        }
    }
}
