//! Who is signed in. Every page but the sign-in is behind [`admit`].

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use minijinja::{Value, context};

use super::forms::Fields;
use super::sessions::{self, SESSION_COOKIE, Secret};
use super::{SIGN_IN, render};
use crate::cases::Paging;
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
        return Ok(turn_away(&request));
    };
    let peer = crate::api::peer(request.extensions())?;
    let caller = peer.throttle(sessions::holder(&service, &session)).await?;
    peer.set_authenticated(caller.is_some());
    let Some(caller) = caller else {
        return Ok(turn_away(&request));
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
        Result::<_>::Ok(next.run(Request::from_parts(parts, Body::empty())).await)
    };
    let response = response.await.into_response();
    Ok(render::explained(response, Some(&viewer)).await)
}

/// A form is not sent on to the sign-in, since that would look as if it had been taken.
fn turn_away(request: &Request) -> Response {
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

    /// What is around every page.
    pub(super) fn frame(&self) -> Value {
        let caller = &self.caller;
        context! {
            me => context! {
                name => caller.name,
                roles => caller.grant.roles,
                sees_others => caller.sees_others(),
                sees_evals => caller.sees_evals(),
                is_operator => caller.is_operator(),
            },
            csrf => self.session.csrf(),
            section => self.uri.path().split('/').nth(2),
            done => self.asked().find(|(key, _)| key == "done").map(|(_, value)| value),
        }
    }

    /// Links to the first and the next page of this list, with its filters.
    pub(super) fn pager(&self, next: Option<&str>) -> Value {
        let (cursors, kept): (Vec<_>, Vec<_>) =
            self.asked().filter(|(key, _)| key != "done").partition(|(key, _)| key == "cursor");
        let link = |cursor: Option<&str>| {
            let kept = kept.iter().map(|(key, value)| (key.as_str(), value.as_str()));
            format!("?{}", query(kept.chain(cursor.map(|cursor| ("cursor", cursor)))))
        };
        context! {
            first => (!cursors.is_empty()).then(|| link(None)),
            next => next.map(|cursor| link(Some(cursor))),
        }
    }

    fn asked(&self) -> impl Iterator<Item = (String, String)> {
        form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes()).into_owned()
    }
}

/// The query of a list. Unlike the API's, it may have other keys.
#[derive(serde::Deserialize)]
pub(super) struct Place {
    pub(super) cursor: Option<String>,
    pub(super) limit: Option<u32>,
}

impl From<Place> for Paging {
    fn from(Place { cursor, limit }: Place) -> Self {
        Self { cursor, limit }
    }
}
