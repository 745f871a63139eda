//! As much of HTTP/1.1 as a scripted server needs, with control over where an answer breaks off.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Delivery {
    #[default]
    Whole,
    Trickled,
    Cut,
    Stalled,
    Never,
}

pub(crate) struct Incoming {
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Outgoing {
    pub(crate) status: u16,
    pub(crate) content_type: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) content: String,
    /// The part of the body that a cut or stalled answer lacks.
    pub(crate) ending: String,
    pub(crate) delivery: Delivery,
}

pub(crate) fn sse_frame(event: &Value) -> String {
    match (event.as_str(), event["type"].as_str()) {
        (Some(word), _) => format!("data: {word}\n\n"),
        (None, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
        (None, None) => format!("data: {event}\n\n"),
    }
}

pub(crate) fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
    let address = listener.local_addr().expect("a listener has an address");
    (listener, address)
}

/// Accepts while `is_open`, with a thread for each connection. An answer of `None` hangs up.
pub(crate) fn serve(
    listener: TcpListener,
    is_open: impl Fn() -> bool + Send + 'static,
    answer: impl Fn(Incoming) -> Option<Outgoing> + Clone + Send + 'static,
) {
    thread::spawn(move || {
        for connection in listener.incoming().flatten().take_while(|_| is_open()) {
            let answer = answer.clone();
            // Tests kill clients on purpose, so a broken connection is not an error.
            thread::spawn(move || -> io::Result<()> {
                connection.set_nodelay(true)?;
                let mut connection = BufReader::new(connection);
                while let Some(outgoing) = answer(read(&mut connection)?) {
                    write(connection.get_ref(), outgoing)?;
                }
                Ok(())
            });
        }
    });
}

fn read(connection: &mut BufReader<TcpStream>) -> io::Result<Incoming> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if connection.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut fields = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut fields);
    request.parse(&head).map_err(io::Error::other)?;
    let headers: BTreeMap<String, String> = (request.headers.iter())
        .map(|field| (field.name.to_lowercase(), String::from_utf8_lossy(field.value).into_owned()))
        .collect();
    let length = headers.get("content-length").map_or(Ok(0), |length| length.parse());
    let mut body = vec![0; length.map_err(io::Error::other)?];
    connection.read_exact(&mut body)?;
    Ok(Incoming {
        method: request.method.unwrap_or_default().to_owned(),
        path: request.path.unwrap_or_default().to_owned(),
        headers,
        body,
    })
}

/// Fails when the connection can serve no further request.
fn write(mut connection: &TcpStream, answer: Outgoing) -> io::Result<()> {
    let Outgoing { status, content_type, headers, content, ending, delivery } = answer;
    let length = content.len() + ending.len();
    let extra: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let start = format!(
        "HTTP/1.1 {status} Scripted\r\nContent-Type: {content_type}\r\n\
         Content-Length: {length}\r\n{extra}\r\n{content}"
    );
    match delivery {
        Delivery::Whole => return connection.write_all((start + &ending).as_bytes()),
        Delivery::Trickled => {
            return (start + &ending).bytes().try_for_each(|byte| {
                thread::sleep(Duration::from_micros(20));
                connection.write_all(&[byte])
            });
        }
        Delivery::Cut | Delivery::Stalled => connection.write_all(start.as_bytes())?,
        Delivery::Never => {}
    }
    if delivery != Delivery::Cut {
        io::copy(&mut connection, &mut io::sink())?;
    }
    Err(io::ErrorKind::ConnectionAborted.into())
}
