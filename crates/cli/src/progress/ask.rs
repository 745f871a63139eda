//! Prompts the person at the terminal for an approval or an answer.

use std::io::{self, BufRead};
use std::sync::Arc;

use donegate_core::run::{RequestKind, Resolution, Waiting};
use donegate_runtime::driver::Asker;
use indicatif::ProgressDrawTarget;
use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::{Mutex, OnceCell, mpsc};

use super::LiveView;
use crate::{print, render};

type InputLines = Mutex<mpsc::UnboundedReceiver<String>>;

pub(super) fn at_terminal(view: Arc<LiveView>, user: String) -> Asker {
    let typed = Arc::new(OnceCell::new());
    Arc::new(move |request| {
        let (view, user, typed) = (view.clone(), user.clone(), typed.clone());
        Box::pin(async move {
            let _quiet = HiddenSpinner::begin(view);
            ask(&request, user, typed.get_or_init(async || read_stdin()).await).await
        })
    })
}

async fn ask(request: &Waiting, by: String, typed: &InputLines) -> Option<Resolution> {
    let mut typed = typed.lock().await;
    // Discard earlier input, so that a stray "yes" cannot approve a request that it never saw.
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    while typed.try_recv().is_ok() {}
    render::request_lines(request).into_iter().for_each(print::note);
    if request.kind == RequestKind::Question {
        print::note("Type your answer, or nothing to leave it for later:");
        let text = typed.recv().await?.trim().to_owned();
        return (!text.is_empty()).then_some(Resolution::Answered { by, text });
    }
    loop {
        print::note("Approve? Type yes, no (with a reason if you like), or later:");
        let line = typed.recv().await?;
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

/// One thread reads for the whole run, since a blocking read cannot be cancelled with its prompt.
fn read_stdin() -> InputLines {
    let (sender, typed) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        io::stdin().lock().lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
    });
    Mutex::new(typed)
}

/// Keeps the spinner from drawing over a prompt.
struct HiddenSpinner(Arc<LiveView>);

impl HiddenSpinner {
    fn begin(view: Arc<LiveView>) -> Self {
        view.bar.set_draw_target(ProgressDrawTarget::hidden());
        let _ = console::Term::stderr().clear_line();
        Self(view)
    }
}

impl Drop for HiddenSpinner {
    fn drop(&mut self) {
        self.0.bar.set_draw_target(ProgressDrawTarget::stderr());
    }
}
