//! Handing out and revoking tokens.

use super::{Page, Paging};
use crate::access::{Minted, NewToken, Token};
use crate::{Caller, Result, Service};

impl Service {
    pub(crate) async fn tokens(&self, caller: &Caller, paging: Paging) -> Result<Page<Token>> {
        caller.require_operator()?;
        paging.cut(self.tokens.list().await?, |token| &token.id)
    }

    pub(crate) async fn create_token(&self, caller: &Caller, new: NewToken) -> Result<Minted> {
        caller.require_operator()?;
        self.tokens.create(new, &caller.name).await
    }

    /// The token with this id, or all with this name.
    pub(crate) async fn revoke_token(&self, caller: &Caller, token: &str) -> Result<Vec<Token>> {
        caller.require_operator()?;
        self.tokens.revoke(token, &caller.name).await
    }
}
