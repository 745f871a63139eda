//! The access tokens of a server.

use donegate_service::access::{Minted, NewToken, Token, Tokens};
use reqwest::Method;

use super::Backend;
use super::Target::{Local, Remote};
use crate::exit::Result;

impl Backend {
    pub(crate) async fn tokens(&self) -> Result<Vec<Token>> {
        match self.runs().await? {
            Local(runs) => Ok(Tokens::open(runs).await?.list().await?),
            Remote(server) => server.all(&["tokens"], None).await,
        }
    }

    pub(crate) async fn create_token(&self, new: NewToken) -> Result<Minted> {
        match self.runs().await? {
            Local(runs) => {
                Ok(Tokens::open(runs).await?.create(new, &self.invocation.user()).await?)
            }
            Remote(server) => server.post(&["tokens"], &new).await,
        }
    }

    pub(crate) async fn revoke_token(&self, id: &str) -> Result<Vec<Token>> {
        match self.runs().await? {
            Local(runs) => {
                Ok(Tokens::open(runs).await?.revoke(id, &self.invocation.user()).await?)
            }
            Remote(server) => server.call(Method::DELETE, &["tokens", id])?.json().await,
        }
    }
}
