//! Which hosts a sandbox may reach, and at which addresses.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use url::Host;

use crate::text::one_line;

/// The hosts of a package registry, which a list names as `@` and the group's name.
#[derive(Clone, Copy, Debug)]
pub struct HostGroup {
    pub name: &'static str,
    pub hosts: &'static [&'static str],
}

const ALL_GROUPS: &str = "registries";
const LONGEST_NAME: usize = 253;

/// A host and a port, in one spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    host: Host,
    pub port: u16,
}

impl Target {
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self { host: host_of(host)?, port }).filter(|_| port != 0)
    }

    pub fn at(address: IpAddr, port: u16) -> Self {
        Self { host: literal(address), port }
    }

    /// `None` for a name.
    pub fn address(&self) -> Option<IpAddr> {
        address_of(&self.host)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn host_of(text: &str) -> Option<Host> {
    let host = Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()?;
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    match &host {
        Host::Domain(name) if name.len() > LONGEST_NAME || !name.split('.').all(is_label) => None,
        _ => Some(address_of(&host).map_or(host, literal)),
    }
}

fn address_of(host: &Host) -> Option<IpAddr> {
    match *host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
    }
}

fn literal(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

#[derive(Clone, Debug)]
enum Hosts {
    Name(String),
    /// With its leading dot.
    Below(String),
    Addresses(IpNet),
}

#[derive(Clone, Debug)]
struct Entry {
    hosts: Hosts,
    /// Every port if `None`.
    port: Option<u16>,
}

impl Entry {
    fn parse(text: &str) -> Option<Self> {
        let addresses = |text: &str| {
            let single = || text.parse::<IpAddr>().ok().map(|it| it.to_canonical().into());
            text.parse().ok().or_else(single).map(Hosts::Addresses)
        };
        if let Some(hosts) = addresses(text) {
            return Some(Self { hosts, port: None });
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port != 0)?)),
            None => (text, None),
        };
        let hosts = match host.strip_prefix("*.").map(host_of) {
            Some(Some(Host::Domain(name))) => Hosts::Below(format!(".{name}")),
            Some(_) => return None,
            None if host.contains('/') => addresses(host)?,
            None => match host_of(host)? {
                Host::Domain(name) => Hosts::Name(name),
                other => Hosts::Addresses(address_of(&other)?.into()),
            },
        };
        Some(Self { hosts, port })
    }

    fn covers(&self, target: &Target) -> bool {
        let host = match (&self.hosts, &target.host) {
            (Hosts::Name(listed), Host::Domain(name)) => listed == name,
            (Hosts::Below(suffix), Host::Domain(name)) => name.ends_with(suffix),
            (Hosts::Addresses(net), _) => target.address().is_some_and(|it| net.contains(&it)),
            _ => false,
        };
        host && self.port.is_none_or(|port| port == target.port)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "holds `{0}`, which is no host. Write `example.com`, `example.com:443`, `*.example.com`, \
     `10.0.0.0/8` or a group: {1}@{ALL_GROUPS}"
)]
pub struct BadEntry(String, String);

#[derive(Clone, Debug, Default)]
pub struct NetworkPolicy {
    entries: Vec<Entry>,
    groups: Vec<&'static str>,
    mirrors: Vec<Target>,
}

impl NetworkPolicy {
    pub fn new<'a>(
        list: impl IntoIterator<Item = &'a String>,
        groups: &[HostGroup],
    ) -> Result<Self, BadEntry> {
        let mut policy = Self::default();
        for text in list {
            let bad = || {
                BadEntry(
                    one_line(text, 80),
                    groups.iter().map(|it| format!("@{}, ", it.name)).collect(),
                )
            };
            let text = text.trim().to_lowercase();
            let Some(group) = text.strip_prefix('@') else {
                policy.entries.push(Entry::parse(&text).ok_or_else(bad)?);
                continue;
            };
            let chosen = groups.iter().filter(|it| [it.name, ALL_GROUPS].contains(&group));
            chosen.clone().next().ok_or_else(bad)?;
            for HostGroup { name, hosts } in chosen {
                policy.groups.push(name);
                let hosts = hosts.iter().map(|host| Hosts::Name((*host).into()));
                policy.entries.extend(hosts.map(|hosts| Entry { hosts, port: Some(443) }));
            }
        }
        Ok(policy)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_group(&self, name: &str) -> bool {
        self.groups.contains(&name)
    }

    /// Admits the server that the user's own package tools use in place of a registry. Such a
    /// server is usually on a private network.
    pub fn add_mirror(&mut self, mirror: Target) {
        self.mirrors.push(mirror);
    }

    /// Checked before the DNS look-up, since a look-up alone can carry data out.
    pub fn lists(&self, target: &Target) -> bool {
        self.mirrors.contains(target) || self.entries.iter().any(|entry| entry.covers(target))
    }

    /// Whether `target` may be reached at an address that its name resolved to.
    pub fn admits(&self, target: &Target, address: IpAddr) -> bool {
        let by_itself = match scope(address) {
            Scope::Public => true,
            Scope::Private => self.mirrors.contains(target),
            Scope::Special => false,
        };
        self.lists(target) && (by_itself || self.lists(&Target::at(address, target.port)))
    }

    /// The listed ports of the host's own `127.0.0.1`.
    pub fn loopback_ports(&self) -> std::collections::BTreeSet<u16> {
        let named = self.entries.iter().filter_map(|entry| entry.port);
        let ports = named.chain(self.mirrors.iter().map(|mirror| mirror.port));
        let loopback = IpAddr::from(Ipv4Addr::LOCALHOST);
        let has_port = |port: &u16| {
            let target = Target::at(loopback, *port);
            let is_mirror =
                |it: &Target| *it == target || Target::new("localhost", *port).as_ref() == Some(it);
            self.mirrors.iter().any(is_mirror)
                || self.entries.iter().any(|it| it.port.is_some() && it.covers(&target))
        };
        ports.filter(has_port).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    Public,
    /// This machine, or its company's network.
    Private,
    /// Link-local, where clouds serve credentials, and all else that is no ordinary server.
    Special,
}

fn scope(address: IpAddr) -> Scope {
    let address = match address.to_canonical() {
        IpAddr::V4(address) => address,
        IpAddr::V6(address) => return scope_of_v6(address),
    };
    match address.octets() {
        [10 | 127, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => {
            Scope::Private
        }
        [0 | 224.., ..] | [169, 254, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] => Scope::Special,
        // Azure's agent endpoint, which looks public.
        [168, 63, 129, 16] => Scope::Special,
        _ if address.is_documentation() => Scope::Special,
        _ => Scope::Public,
    }
}

fn scope_of_v6(address: Ipv6Addr) -> Scope {
    match address.segments() {
        _ if address.is_loopback() || address.is_unique_local() => Scope::Private,
        // NAT64 and 6to4 lead to the IPv4 address inside.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            scope(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
        }
        [0x2001, 0..0x200 | 0xdb8, ..] => Scope::Special,
        [0x2000..0x3fff, ..] => Scope::Public,
        _ => Scope::Special,
    }
}

/// What was decided about one connection out of a sandbox.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Connection {
    /// As `host:port`.
    pub target: String,
    /// The setting that decided, such as `policy.network`.
    pub list: String,
    pub admitted: bool,
    /// For a refusal, the entry that the list lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lacks: Option<String>,
}

impl Connection {
    /// For a refusal: why, and which line would admit it.
    pub fn advice(&self) -> Option<String> {
        let (Self { target, list, .. }, entry) = (self, self.lacks.as_ref()?);
        let why = match entry == target {
            true => "is not listed",
            false => "leads to a private or reserved address that is not listed",
        };
        Some(format!(
            "{target} {why}, so it was refused. To allow it, add \"{entry}\" to `{list}`."
        ))
    }
}

#[cfg(test)]
mod tests;
