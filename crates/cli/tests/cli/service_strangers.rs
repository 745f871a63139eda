//! Connections with no token neither end a run nor keep anyone out.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::support::runs::assert_has;
use crate::support::{Machine, shop};

const SLOW_FORM: &str = "POST /console/sign-in HTTP/1.1\r\nhost: a\r\ncontent-length: 9000\r\n\
    content-type: application/x-www-form-urlencoded\r\ncookie: donegate_visitor=\
    0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\r\n\r\ntoken=";

#[test]
fn more_idle_and_slow_connections_than_the_server_may_open_files() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let machine = Machine::with_shop(&[]);
    let mut limited = machine.program("prlimit");
    limited.args(["--nofile=1024:1024", env!("CARGO_BIN_EXE_donegate"), "serve"]);
    let server = machine.serve_by(limited, &[]);
    let connect = |words: &str| {
        let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        stream.write_all(words.as_bytes()).unwrap();
        stream
    };
    let api = &server.admin;
    let script =
        format!("sleep 1; [ $DONEGATE_ATTEMPT = 3 ] && {}; echo $DONEGATE_ATTEMPT > n", shop::FIX);
    let run = api.submit(machine.sent_script(&script));
    let followed = api.request("GET", &format!("/v1/runs/{run}/stream")).send().unwrap();

    let beginnings = ["", "GET /v1/runs HTTP/1.1\r\nhost:", SLOW_FORM];
    let strangers = Vec::from_iter(beginnings.iter().cycle().take(1100).map(|it| connect(it)));
    let token = &api.token;
    for (request, status) in [
        ("GET /healthz HTTP/1.1\r\n\r\n".into(), "200 OK"),
        ("GET /v1/runs HTTP/1.1\r\nauthorization: Bearer wrong\r\n\r\n".into(), "401"),
        (
            format!(
                "GET /v1/runs HTTP/1.1\r\nauthorization: Bearer {token}\r\nconnection: close\r\n\r\n"
            ),
            "200 OK",
        ),
    ] {
        let mut reply = String::new();
        connect(&request).read_to_string(&mut reply).unwrap();
        assert_has(&reply, status);
    }
    assert_has(&followed.text().unwrap(), r#""status":"verified""#);

    // The last connections were not evicted for newer ones, and are closed all the same.
    for mut stranger in strangers.into_iter().skip(1097) {
        assert_eq!(stranger.read(&mut [0]).unwrap(), 0);
    }
}
