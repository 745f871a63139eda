//! Who is signed in. Every page but the sign-in is behind [`admit`].

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use minijinja::{Value, context};
use tracing::Instrument;

use super::forms::Fields;
use super::sessions::{self, SESSION_COOKIE, Secret};
use super::{HOME, SIGN_IN, render};
use crate::access::Role;
use crate::cases::Paging;
use crate::state::FormOutcome;
use crate::{Caller, Error, Kind, Result, Service};

#[derive(Clone)]
pub(super) struct Viewer {
    pub(super) service: Service,
    pub(super) caller: Caller,
    pub(super) session: Secret,
    /// Empty for a `GET`.
    pub(super) form: Fields,
    uri: Uri,
}

pub(super) async fn admit(
    State(service): State<Service>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let Some(session) = Secret::sent(request.headers(), SESSION_COOKIE) else {
        return Ok(require_sign_in(&request));
    };
    let peer = crate::api::peer(request.extensions())?;
    let caller = peer.throttle(sessions::holder(&service, &session)).await?;
    peer.set_authenticated(caller.is_some());
    let Some(caller) = caller else {
        return Ok(require_sign_in(&request));
    };
    tracing::Span::current().record("caller", &caller.name);
    let (mut parts, body) = request.into_parts();
    let (form, uri) = (Fields::default(), parts.uri.clone());
    let mut viewer = Viewer { service, caller, session, form, uri };
    let response = async {
        if !parts.method.is_safe() {
            let request = Request::from_parts(parts.clone(), body);
            viewer.form = Fields::of(request, Some(&viewer.session)).await?;
        }
        parts.extensions.insert(viewer.clone());
        let request = Request::from_parts(parts, Body::empty());
        match viewer.form.identity(viewer.uri.path()) {
            Some(form) => act_once(viewer.service.forms.outcome(form), request, next).await,
            None => Result::<Response>::Ok(next.run(request).await),
        }
    };
    let response = response.await.into_response();
    Ok(render::as_error_page(response, Some(&viewer)).await)
}

/// A double click sends a form twice. The second waits for the first, and is led to the same page.
async fn act_once(outcome: FormOutcome, request: Request, next: Next) -> Result<Response> {
    let act = async move {
        let mut led_to = outcome.lock().await;
        if let Some(page) = led_to.clone() {
            return (StatusCode::SEE_OTHER, [(header::LOCATION, page)]).into_response();
        }
        let response = next.run(request).await;
        *led_to = response.headers().get(header::LOCATION).cloned();
        response
    };
    // A task of its own, since the browser hangs up on the first when it sends the second.
    let acted = tokio::spawn(act.in_current_span()).await;
    acted.map_err(|_| Kind::Unavailable.error("donegate has a bug. Please report it"))
}

/// A form gets an error and not a redirect, which would look as if it had been accepted.
fn require_sign_in(request: &Request) -> Response {
    if !request.method().is_safe() {
        let cause = "nothing was done, since you are not signed in. Sign in, and do it again";
        return (StatusCode::FORBIDDEN, cause).into_response();
    }
    let wanted = request.uri().path_and_query().map_or("", |it| it.as_str());
    Redirect::to(&format!("{SIGN_IN}?{}", query([("next", wanted)]))).into_response()
}

fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

impl FromRequestParts<Service> for Viewer {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Service) -> Result<Self> {
        parts.extensions.remove().ok_or_else(|| Kind::Forbidden.error("sign in first"))
    }
}

impl Viewer {
    pub(super) async fn page(&self, template: &str, values: Value) -> Result<Response> {
        let inbox = self.service.approvals(&self.caller, Paging::default()).await?;
        let more = if inbox.next.is_some() { "+" } else { "" };
        let waiting = (!inbox.items.is_empty()).then(|| format!("{}{more}", inbox.items.len()));
        render::page(template, context! { waiting, ..context! { ..values, ..self.frame() } })
    }

    /// For a page whose run changed while it was read: one page never mixes two trees.
    pub(super) fn again(&self) -> Response {
        Redirect::to(self.uri.path_and_query().map_or(HOME, |it| it.as_str())).into_response()
    }

    /// The values that `layout.html` needs on every page.
    pub(super) fn frame(&self) -> Value {
        let caller = &self.caller;
        context! {
            me => context! {
                name => caller.name,
                roles => caller.grant.roles,
                submits => caller.has(Role::Submit),
                sees_others => caller.sees_others(),
                sees_evals => caller.sees_evals(),
                is_operator => caller.is_operator(),
            },
            csrf => self.session.csrf(),
            section => self.uri.path().split('/').nth(2),
            done => self.asked("done"),
        }
    }

    /// Links to the first and the next page of this list, with its filters.
    pub(super) fn pager(&self, next: Option<&str>) -> Value {
        let pairs = self.query_pairs().filter(|(key, _)| key != "done");
        let (cursors, kept): (Vec<_>, Vec<_>) = pairs.partition(|(key, _)| key == "cursor");
        let link = |cursor: Option<&str>| {
            let kept = kept.iter().map(|(key, value)| (key.as_str(), value.as_str()));
            format!("?{}", query(kept.chain(cursor.map(|cursor| ("cursor", cursor)))))
        };
        context! {
            first => (!cursors.is_empty()).then(|| link(None)),
            next => next.map(|cursor| link(Some(cursor))),
        }
    }

    /// A value of the address's query, unless it is blank, as an empty field of a form is.
    pub(super) fn asked(&self, name: &str) -> Option<String> {
        let (_, value) = self.query_pairs().find(|(key, _)| key == name)?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn query_pairs(&self) -> impl Iterator<Item = (String, String)> {
        form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes()).into_owned()
    }
}

/// The query of a list. Unlike the API's, it may have other keys.
#[derive(serde::Deserialize)]
pub(super) struct PageQuery {
    pub(super) cursor: Option<String>,
    pub(super) limit: Option<u32>,
}

impl From<PageQuery> for Paging {
    fn from(PageQuery { cursor, limit }: PageQuery) -> Self {
        Self { cursor, limit }
    }
}
