//! One call: logged, sent, passed back as it arrives, and charged.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use donegate_core::conversation::{ModelFault, Tokens};
use donegate_core::run::{Event, Input};
use donegate_host::network::serve::{self, Answer};
use futures::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::HeaderValue;
use tokio::sync::{mpsc, oneshot};

use super::GatewayState;
use super::meter::Meter;
use super::refusal::{self, Refusal};
use super::request::CheckedRequest;
use crate::client::Client;
use crate::client::relay::RelayError;
use crate::wire::estimated_tokens;
use crate::wire::receive::LINGER;

const PASSED_HEADERS: [&str; 6] = [
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "request-id",
    "x-request-id",
];
/// Requests that count tokens are free, so they need a limit apart from the budget.
const MAX_TOKEN_COUNTS: u32 = 1000;

struct RelayedCall {
    state: Arc<GatewayState>,
    checked: CheckedRequest,
    /// The step that the call is charged to. `None` if it only counts tokens.
    step: Option<u32>,
}

/// The call has a task of its own, so that it is charged even if the caller hangs up.
pub(super) async fn start(state: Arc<GatewayState>, checked: CheckedRequest) -> Answer {
    let (caller, answer) = oneshot::channel();
    tokio::spawn(async move {
        let _turn = state.calls.clone().acquire_owned().await;
        let mut call = RelayedCall { state, checked, step: None };
        if !caller.is_closed() && !call.state.closed.is_cancelled() && call.is_admitted().await {
            call.make(caller).await;
        }
    });
    answer.await.unwrap_or_else(|_| Refusal::Over.answer())
}

impl RelayedCall {
    async fn is_admitted(&mut self) -> bool {
        let (GatewayState { reporter, token_counts, .. }, model) =
            (&*self.state, self.checked.name.clone());
        if self.checked.only_counts {
            let counted = Input::Operation {
                description: format!("count tokens with {model}"),
                refusal: None,
            };
            return token_counts.fetch_add(1, Ordering::Relaxed) < MAX_TOKEN_COUNTS
                && reporter.report(counted).await.is_ok();
        }
        let records =
            reporter.report(Input::GatewayAsked { model, prompt: self.estimate().input }).await;
        self.step = records.into_iter().flatten().find_map(|record| match record.event {
            Event::GatewayCall { step, .. } => Some(step),
            _ => None,
        });
        self.step.is_some()
    }

    fn estimate(&self) -> Tokens {
        // An image has far fewer tokens than its size suggests.
        let by_size = estimated_tokens(self.checked.request.body.len());
        Tokens { input: by_size.min(self.checked.model.settings.window()), ..Tokens::default() }
    }

    /// A reply is read to its end even if the caller has gone, or hanging up would make it free.
    async fn make(&self, caller: oneshot::Sender<Answer>) {
        let send = |client: Arc<Client>| async move {
            client.relay(self.checked.request.clone()).await.map(|response| (client, response))
        };
        let sent = tokio::select! {
            sent = self.checked.model.call(send, |sent| sent.as_ref().err().map(|it| &it.fault)) => sent,
            () = self.state.closed.cancelled() => return self.charge(self.estimate(), None, async {}).await,
        };
        match sent.unwrap_or_else(|fault| Err(fault.into())) {
            Ok((client, response)) => self.pass_on(&client, response, caller).await,
            Err(failure) => {
                let fault = failure.fault.clone();
                let tokens = if failure.may_cost() { self.estimate() } else { Tokens::default() };
                self.charge(tokens, Some(fault), async { drop(caller.send(failed(*failure))) })
                    .await;
            }
        }
    }

    async fn pass_on(
        &self,
        client: &Client,
        mut response: reqwest::Response,
        caller: oneshot::Sender<Answer>,
    ) {
        let (pipe, mut chunks) = mpsc::channel::<io::Result<Frame<Bytes>>>(16);
        let body = StreamBody::new(stream::poll_fn(move |context| chunks.poll_recv(context)));
        let mut answer = Answer::new(body.boxed_unsync());
        copy_head(&response, &mut answer);
        // If the caller has gone, this drops the body's receiver, and later sends fail harmlessly.
        let _ = caller.send(answer);
        let mut meter = Meter::new(&self.checked.request, &response, self.checked.added_usage);
        let mut redactor = client.redactor();
        let passing = async {
            loop {
                let (chunk, is_over) = meter.next(&mut response).await;
                let chunk = redactor.push(&chunk);
                if is_over {
                    return chunk;
                }
                let _ = pipe.send(Ok(Frame::data(chunk.into()))).await;
            }
        };
        let last = tokio::select! {
            last = passing => last,
            () = self.state.closed.cancelled() => Vec::new(),
        };
        let is_cut = meter.is_cut;
        let (tokens, fault) = meter.settle(client);
        self.state.has_answered.fetch_or(fault.is_none() && self.step.is_some(), Ordering::Relaxed);
        let end = async move {
            let _ = pipe.send(Ok(Frame::data(last.into()))).await;
            if is_cut {
                let _ = pipe.send(Err(io::ErrorKind::UnexpectedEof.into())).await;
                return;
            }
            // After a stream's last event, only its blank line and the body's end are left.
            while let Ok(Ok(Some(chunk))) = tokio::time::timeout(LINGER, response.chunk()).await {
                if pipe.send(Ok(Frame::data(redactor.push(&chunk).into()))).await.is_err() {
                    return;
                }
            }
            let _ = pipe.send(Ok(Frame::data(redactor.finish(&[]).into()))).await;
        };
        self.charge(tokens, fault, async {
            self.state.closed.run_until_cancelled(end).await;
        })
        .await;
    }

    /// The charge is queued for the driver before `end` lets the agent go on, so the budget check
    /// of its next call includes this one. The agent does not wait for the write to disk.
    async fn charge(
        &self,
        tokens: Tokens,
        fault: Option<ModelFault>,
        end: impl Future<Output = ()>,
    ) {
        let logged = async {
            if let Some(step) = self.step {
                // Fails only if the run has ended, and the run has then charged an estimate.
                let _ = self
                    .state
                    .reporter
                    .report(Input::GatewayAnswered { step, tokens, fault })
                    .await;
            }
        };
        tokio::join!(biased; logged, end);
    }
}

fn copy_head(response: &reqwest::Response, answer: &mut Answer) {
    *answer.status_mut() = response.status();
    for name in PASSED_HEADERS {
        if let Some(value) = response.headers().get(name) {
            answer.headers_mut().insert(name, value.clone());
        }
    }
}

fn failed(RelayError { fault, answer }: RelayError) -> Answer {
    let Some((response, body)) = answer.filter(|(response, _)| !response.status().is_redirection())
    else {
        let status = if fault.kind.is_transient() {
            StatusCode::BAD_GATEWAY
        } else {
            StatusCode::FAILED_DEPENDENCY
        };
        return refusal::error(status, "the model could not be called. The run's log says why");
    };
    if body.is_empty() {
        let mut answer = refusal::error(
            response.status(),
            "the provider refused the call. The run's log says why",
        );
        copy_head(&response, &mut answer);
        answer.headers_mut().insert("content-type", HeaderValue::from_static("application/json"));
        return answer;
    }
    let mut answer = serve::response(response.status(), "application/json", body);
    copy_head(&response, &mut answer);
    answer
}
