//! Network access for a sandbox, which has only loopback: the harness serves a proxy there.

mod dial;
pub mod listen;
mod mirrors;
mod proxy;
pub mod serve;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use donegate_core::policy::{BadEntry, Connection, NetworkPolicy};
use donegate_ecosystems::{facts, host_groups};
use donegate_sandbox::{Listener, Sandbox, SandboxError};
use futures::future::BoxFuture;

use crate::environment::Environment;
use dial::Dialler;
use serve::Serving;

/// Fixed, since the proxy variables are set before the sandbox starts. It lies below the kernel's
/// range of ephemeral ports.
const PROXY_PORT: u16 = 31_280;
const OWN_LOOPBACK: &str = "localhost,127.0.0.1,::1";

/// Called with each decision before it takes effect. Returning false refuses the connection.
pub type Observer = Arc<dyn Fn(Connection) -> BoxFuture<'static, bool> + Send + Sync>;

/// One allow-list of hosts, with the proxy and the variables that let a sandbox reach them.
pub struct Egress {
    dialler: Arc<Dialler>,
    /// For package tools.
    variables: BTreeMap<String, String>,
    /// Files of certificate authorities that `variables` name.
    pub shown: Vec<PathBuf>,
}

impl Egress {
    /// `None` for an empty list. `setting` is where a refusal tells the user to add a host.
    pub fn new<'a>(
        setting: &'static str,
        list: impl IntoIterator<Item = &'a String>,
        host: &Environment,
        observer: Arc<OnceLock<Observer>>,
    ) -> Result<Option<Self>, BadEntry> {
        let mut policy = NetworkPolicy::new(list, &host_groups())?;
        if policy.is_empty() {
            return Ok(None);
        }
        let online = facts(|it| it.registries).flat_map(|registry| registry.online);
        let mut variables =
            BTreeMap::from_iter(online.map(|&(name, value)| (name.into(), value.into())));
        variables.extend(mirrors::admit(&mut policy, host));
        let authorities = mirrors::authorities(host);
        let shown = authorities.iter().map(|(_, file)| file.clone()).collect();
        variables.extend(
            authorities
                .into_iter()
                .map(|(name, file)| (name.into(), file.to_string_lossy().into())),
        );
        let dialler = Arc::new(Dialler::new(setting, policy, host, observer));
        Ok(Some(Self { dialler, variables, shown }))
    }

    /// For a sandbox that [`Egress::serve`] will serve.
    pub fn variables(&self) -> BTreeMap<String, String> {
        self.variables_with(PROXY_PORT)
    }

    /// Serves the sandbox until the result is dropped.
    pub async fn serve(&self, sandbox: &Sandbox) -> Result<Vec<Serving>, SandboxError> {
        self.serve_on(sandbox.listen(PROXY_PORT).await?, &BTreeSet::new(), sandbox).await
    }

    /// Serves a second proxy beside `other`'s, and returns the variables that lead commands to it.
    pub async fn serve_beside(
        &self,
        other: Option<&Self>,
        sandbox: &Sandbox,
    ) -> Result<(Vec<Serving>, BTreeMap<String, String>), SandboxError> {
        let taken = other.map(|other| other.dialler.policy.loopback_ports()).unwrap_or_default();
        let listener = sandbox.listen(PROXY_PORT + 1).await?;
        Ok((self.serve_on(listener, &taken, sandbox).await?, self.variables_with(PROXY_PORT + 1)))
    }

    async fn serve_on(
        &self,
        proxy: Listener,
        taken: &BTreeSet<u16>,
        sandbox: &Sandbox,
    ) -> Result<Vec<Serving>, SandboxError> {
        let mut serving = vec![proxy::serve(proxy, self.dialler.clone())];
        // Programs bypass the proxy for loopback, so allowed loopback ports are forwarded instead.
        // The sandbox cannot bind the ports below 1024.
        for &port in self.dialler.policy.loopback_ports().difference(taken) {
            if port >= 1024 && ![PROXY_PORT, PROXY_PORT + 1].contains(&port) {
                let listener = sandbox.listen(port).await?;
                serving.push(proxy::forward(listener, port, self.dialler.clone()));
            }
        }
        Ok(serving)
    }

    fn variables_with(&self, port: u16) -> BTreeMap<String, String> {
        let (mut variables, proxy) = (self.variables.clone(), format!("http://127.0.0.1:{port}"));
        for (name, value) in
            [("http_proxy", &*proxy), ("https_proxy", &proxy), ("no_proxy", OWN_LOOPBACK)]
        {
            variables.extend([name.into(), name.to_uppercase()].map(|name| (name, value.into())));
        }
        for (name, value) in facts(|it| it.toolchain.proxy) {
            variables.insert(name.into(), value.replace("{port}", &port.to_string()));
        }
        variables
    }
}
