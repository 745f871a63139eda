use super::*;

const GROUPS: &[HostGroup] = &[
    HostGroup { name: "pypi", hosts: &["pypi.org", "files.pythonhosted.org"] },
    HostGroup { name: "crates", hosts: &["static.crates.io"] },
];

fn policy(list: &[&str]) -> NetworkPolicy {
    NetworkPolicy::new(&list.iter().map(|it| it.to_string()).collect::<Vec<_>>(), GROUPS).unwrap()
}

fn target(text: &str) -> Target {
    let (host, port) = text.rsplit_once(':').unwrap();
    Target::new(host, port.parse().unwrap()).unwrap()
}

#[test]
fn an_entry_covers_its_host_and_port_in_any_spelling() {
    for (entry, asked, expected) in [
        ("example.com", "example.com:8443", true),
        (" Example.COM. ", "EXAMPLE.com.:80", true),
        ("bücher.example", "xn--bcher-kva.example:443", true),
        ("example.com", "www.example.com:443", false),
        ("example.com", "example.com.other.example:443", false),
        ("example.com:443", "example.com:443", true),
        ("example.com:443", "example.com:22", false),
        ("*.example.com:443", "a.b.example.com:443", true),
        ("*.example.com", "example.com:443", false),
        ("*.example.com", "notexample.com:443", false),
        ("127.0.0.1:80", "2130706433:80", true),
        ("127.0.0.1:80", "[::ffff:127.0.0.1]:80", true),
        ("127.0.0.1:80", "127.0.0.2:80", false),
        ("127.0.0.1:80", "localhost:80", false),
        ("::1", "[::1]:80", true),
        ("[::1]", "[::1]:80", true),
        ("[::1]:81", "[::1]:80", false),
        ("10.0.0.0/8:443", "10.2.3.4:443", true),
        ("10.0.0.0/8", "11.2.3.4:443", false),
        ("@PyPI", "files.pythonhosted.org:443", true),
        ("@pypi", "pypi.org:22", false),
        ("@pypi", "registry.npmjs.org:443", false),
        ("@registries", "static.crates.io:443", true),
    ] {
        assert_eq!(policy(&[entry]).lists(&target(asked)), expected, "{entry} for {asked}");
    }
}

#[test]
fn what_is_no_host_is_refused_by_name() {
    for entry in [
        "",
        "*",
        "*.",
        "a.*.com",
        "*.10.0.0.1",
        "https://example.com",
        "example.com/simple",
        "example.com:0",
        "example.com:99999",
        "example.com:",
        "a b",
        "me@example.com",
        "a..b",
        "a.com,b.com",
        "@pip",
        "10.0.0.0/33",
    ] {
        let error = NetworkPolicy::new([&entry.to_owned()], GROUPS).unwrap_err();
        assert!(error.to_string().contains(&format!("`{entry}`")), "{error}");
    }
}

#[test]
fn a_listed_name_reaches_only_public_addresses_and_listed_ones() {
    let name = target("example.com:443");
    for inner in [
        "127.0.0.1",
        "127.9.9.9",
        "0.0.0.0",
        "10.0.0.1",
        "172.16.0.1",
        "172.31.255.255",
        "192.168.1.1",
        "100.64.0.1",
        "169.254.1.1",
        "192.0.0.8",
        "198.18.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "::ffff:10.0.0.1",
        "::10.0.0.1",
        "fe80::1",
        "fd00::1",
        "ff02::1",
        "64:ff9b::a00:1",
        "2002:7f00:1::",
        "2001::1",
    ] {
        let address = inner.parse().unwrap();
        assert!(!policy(&["example.com"]).admits(&name, address), "{inner}");
        assert!(policy(&["example.com", inner]).admits(&name, address), "{inner}");
        assert!(!policy(&[inner]).admits(&name, address), "{inner}");
        let other_port = Target::at(address, 80).to_string();
        assert!(!policy(&["example.com", &other_port]).admits(&name, address), "{inner}");
    }
    for public in
        ["93.184.216.34", "172.32.0.1", "100.128.0.1", "2606:2800::1", "64:ff9b::5db8:d822"]
    {
        assert!(policy(&["example.com"]).admits(&name, public.parse().unwrap()), "{public}");
    }
}

#[test]
fn a_mirror_may_be_private_but_not_link_local() {
    let (mut policy, mirror) = (policy(&["@pypi"]), target("mirror.example:443"));
    policy.add_mirror(mirror.clone());
    let private = "10.0.0.1".parse().unwrap();
    assert!(policy.admits(&mirror, private));
    assert!(!policy.admits(&mirror, "169.254.1.1".parse().unwrap()));
    assert!(!policy.admits(&target("pypi.org:443"), private));
}

#[test]
fn only_ports_named_with_the_loopback_address_count_as_its_ports() {
    let policy = policy(&["127.0.0.1:5432", "127.0.0.1", "localhost:81", "example.com:443"]);
    assert_eq!(Vec::from_iter(policy.loopback_ports()), [5432]);
}
