use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use donegate_testkit::Received;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::ExposeSecret;

use super::*;

fn settings_of(mut settings: Value) -> ModelSettings {
    settings["name"] = json!("scripted");
    serde_json::from_value(settings).unwrap()
}

/// What `model` receives from a client with these settings and variables.
async fn received(model: &ScriptedModel, settings: Value, variables: &[(&str, &str)]) -> Received {
    let client = Client::new(&settings_of(settings), &env_of(variables)).unwrap();
    let before = model.request_count();
    client.call(&request()).await.reply.unwrap();
    model.requests().remove(before)
}

#[tokio::test]
async fn a_base_url_works_as_people_paste_it() {
    let model = ScriptedModel::playing([Turn::finish()]);
    let origin = model.url().replace("/v1", "");
    for (api, ending, path) in [
        ("openai-chat", "/v1/", "/v1/chat/completions"),
        ("openai-chat", "/v1/chat/completions", "/v1/chat/completions"),
        ("openai-responses", "/v1", "/v1/responses"),
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/team/v1/messages", "/team/v1/messages"),
    ] {
        let settings = json!({"api": api, "base_url": format!("{origin}{ending}")});
        assert_eq!(received(&model, settings, &[]).await.path, path);
    }
}

#[tokio::test]
async fn a_key_goes_in_its_apis_header_and_only_where_it_was_named() {
    let model = ScriptedModel::playing([Turn::finish()]);
    let variables = [("KEY", "k1\r\n"), ("TEAM", "t1"), ("OPENAI_API_KEY", "vendor")];
    let headers = async |mut settings: Value| {
        settings["base_url"] = json!(model.url());
        received(&model, settings, &variables).await.headers
    };
    assert_eq!(headers(json!({"api_key_env": "KEY"})).await["authorization"], "Bearer k1");
    assert_eq!(headers(json!({"api_key_env": "KEY", "api": "anthropic"})).await["x-api-key"], "k1");
    let sent = headers(json!({"headers": {"X-App": "a"}, "headers_env": {"X-Team": "TEAM"}})).await;
    assert_eq!((&*sent["x-app"], &*sent["x-team"], sent.get("authorization")), ("a", "t1", None));
}

#[tokio::test]
async fn an_azure_style_endpoint_keeps_its_query_and_header() {
    let model = ScriptedModel::playing([Turn::finish()]);
    let base_url = format!("{}/deployments/d?api-version=1", model.url());
    let settings = json!({"base_url": base_url, "api_key_env": "KEY", "api_key_header": "api-key"});
    let seen = received(&model, settings, &[("KEY", KEY)]).await;
    assert_eq!(seen.path, "/v1/deployments/d/chat/completions?api-version=1");
    assert_eq!((&*seen.headers["api-key"], seen.headers.get("authorization")), (KEY, None));
}

#[tokio::test]
async fn a_proxy_carries_all_but_loopback() {
    let (proxy, local) =
        (ScriptedModel::playing([Turn::finish()]), ScriptedModel::playing([Turn::finish()]));
    let remote = "http://model.invalid/v1";
    let seen = received(&proxy, json!({"base_url": remote, "proxy": proxy.url()}), &[]).await;
    assert_eq!(seen.path, "http://model.invalid/v1/chat/completions");

    let with_password = proxy.url().replace("http://", "me:planted@");
    let variables = [("HTTP_PROXY", with_password.as_str())];
    let seen = received(&proxy, json!({"base_url": remote}), &variables).await;
    assert_eq!(seen.headers["proxy-authorization"], "Basic bWU6cGxhbnRlZA==");
    let client = Client::new(&settings_of(json!({"base_url": remote})), &env_of(&variables));
    assert_eq!(client.unwrap().secrets()[0].expose_secret(), "planted");

    received(&local, json!({"base_url": local.url()}), &variables).await;
    assert_eq!(proxy.request_count(), 2);
}

#[tokio::test]
async fn a_redirect_never_takes_the_key_elsewhere() {
    let elsewhere = ScriptedModel::playing([Turn::finish()]);
    let location = format!("{}/chat/completions", elsewhere.url());
    let outcome =
        outcome_of(Api::OpenaiChat, Turn::status(307).header("Location", &location)).await;
    assert!(outcome.reply.unwrap_err().message.contains("Redirects are not followed"));
    assert_eq!(elsewhere.request_count(), 0);
}

/// Serves two connections with a certificate that it signed itself, and leaves that in `ca.pem`.
fn private_tls_server(folder: &Path) -> String {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -keyout key.pem -out ca.pem -addext subjectAltName=IP:127.0.0.1 \
        -addext basicConstraints=critical,CA:FALSE";
    let made = Command::new("openssl").args(arguments.split(' ')).current_dir(folder).output();
    assert!(made.unwrap().status.success());
    let chain = vec![CertificateDer::from_pem_file(folder.join("ca.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("key.pem")).unwrap();
    let config =
        rustls::ServerConfig::builder_with_provider(donegate_host::http::cryptography().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten().take(2) {
            let tls = rustls::ServerConnection::new(config.clone()).unwrap();
            let mut stream = BufReader::new(rustls::StreamOwned::new(tls, socket));
            let body = json!({"choices": [{"message": {"content": "Hello"}}]}).to_string();
            let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length";
            if stream.read_line(&mut String::new()).is_ok() {
                write!(stream.get_mut(), "{head}: {}\r\n\r\n{body}", body.len()).unwrap();
                let _ = std::io::copy(&mut stream, &mut std::io::sink());
            }
        }
    });
    url
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_named() {
    let folder = tempfile::tempdir().unwrap();
    let settings = settings_of(json!({"base_url": private_tls_server(folder.path())}));
    let fault = ask(&settings, &request()).await.reply.unwrap_err();
    assert!(fault.message.contains("certificate") && fault.message.contains("ca_file"), "{fault}");
    let settings = ModelSettings { ca_file: Some(folder.path().join("ca.pem")), ..settings };
    assert_eq!(ask(&settings, &request()).await.reply.unwrap().text, "Hello");
}

#[test]
fn settings_that_cannot_work_are_refused_before_any_call() {
    let local = "http://127.0.0.1:1/v1";
    for (settings, words) in [
        (json!({"api": "anthropic"}), "ANTHROPIC_API_KEY is empty or not set"),
        (json!({"base_url": "localhost:8080"}), "base_url is not an HTTP address"),
        (json!({"base_url": "http://me:planted@127.0.0.1:1"}), "holds a user name or password"),
        (json!({"base_url": local, "headers": {"X-A": "a\r\nX-B: b"}}), "has a line break"),
        (json!({"base_url": local, "ca_file": "/dev/null"}), "it holds none"),
    ] {
        let error =
            Client::new(&settings_of(settings), &Environment::new()).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("planted"), "{error}");
    }
}
