//! PostgreSQL behind PgBouncer in transaction mode, as hosted databases come.

use std::fs::{self, Permissions};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use donegate_testkit::{Part, Parts};
use reqwest::Url;
use serde_json::json;

use crate::support::runs::{Started, on_shop};
use crate::support::{Ended, Machine, shell_agent, shop, wait_until};

/// With fewer sessions than one process has connections, so that each changes hands all the time.
/// Gives its URL, with no options.
fn pgbouncer(parts: &Parts) -> (Started, Url) {
    let mut url = Url::parse(parts.variable("DONEGATE_DATABASE_URL")).unwrap();
    let folder = parts.folder().join("pgbouncer");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n\
         pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n\
         server_tls_sslmode = require\nclient_tls_sslmode = require\n\
         client_tls_cert_file = server.pem\nclient_tls_key_file = server.key\n",
        url.port().unwrap()
    );
    let tls = |name| (name, fs::read_to_string(parts.folder().join("tls").join(name)).unwrap());
    let users = format!("\"donegate\" \"{}\"\n", url.password().unwrap());
    fs::create_dir(&folder).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    for (name, text) in [("ini", settings), ("users", users), tls("server.pem"), tls("server.key")]
    {
        fs::write(folder.join(name), text).unwrap();
        fs::set_permissions(folder.join(name), Permissions::from_mode(0o644)).unwrap();
    }
    let mut command = std::process::Command::new("/usr/sbin/pgbouncer");
    // It refuses to run as root.
    command.args(["--user", "nobody"].iter().filter(|_| rustix::process::getuid().is_root()));
    command.arg("ini").env_clear().current_dir(folder).stderr(Stdio::null());
    let started = Started(command.spawn().expect("pgbouncer, from scripts/install-test-tools"));
    wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    url.set_port(Some(port)).unwrap();
    url.set_query(None);
    (started, url)
}

#[test]
fn a_store_is_copied_and_served_through_it_by_a_hosted_url() {
    let parts = Parts::start_with_tls(&[Part::Postgres]);
    let (_pooler, url) = pgbouncer(&parts);
    let mut machine = Machine::with_shop(&[]);
    machine.run(on_shop(json!({"agent": shell_agent(shop::FIX)}))).exits(0);
    fs::create_dir(machine.path("blobs")).unwrap();
    machine.set("DONEGATE_BLOBS_URL", format!("file://{}", machine.path("blobs").display()));

    let hosted = format!("{url}?sslmode=require&channel_binding=require");
    machine.set("DONEGATE_DATABASE_URL", &hosted);
    machine.donegate(&["list"]).exits(4).says("`channel_binding=require`");
    machine.set("SSL_CERT_FILE", parts.folder().join("tls/ca.pem"));
    machine.json(&["copy-store"]);

    let server = machine.serve(&["--workers", "3"]);
    let api = &server.admin;
    let runs = std::thread::scope(|scope| {
        let submit = || api.submit(machine.sent_script(shop::FIX));
        [(); 4].map(|()| scope.spawn(submit)).map(|it| it.join().unwrap())
    });
    runs.iter().for_each(|run| drop(api.reaches(run, "verified")));
    assert_eq!(machine.json(&["list"]).as_array().unwrap().len(), 5);
    assert!(!machine.read("server.log").contains("cannot use"), "{}", machine.read("server.log"));

    // The pooler's other clients get its sessions as they were.
    let left = "SELECT current_setting('idle_in_transaction_session_timeout'), count(*) \
                FROM pg_prepared_statements";
    let mut psql = machine.program("psql");
    psql.args(["-XAtq", "-d", url.as_str()]).args(["-c", left].repeat(3));
    assert_eq!(Ended::of(&mut psql).exits(0).stdout, "0|0\n".repeat(3));
}
