//! A web server on loopback that records what it is asked. It also plays a company's proxy.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

pub(crate) struct Site {
    pub(crate) port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// Serves the files in `folder`, and `hello` for any other path.
    pub(crate) fn serving(folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), heads: Arc::default() };
        let heads = site.heads.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (folder, heads) = (folder.clone(), heads.clone());
                thread::spawn(move || serve(stream, &folder, &heads));
            }
        });
        site
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The head of each request so far, in lower case.
    pub(crate) fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn serve(mut stream: TcpStream, folder: &Path, heads: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        heads.lock().unwrap().push(head.to_lowercase());
        if head.starts_with("CONNECT ") {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            continue;
        }
        let file = folder.join(head.split(' ').nth(1).unwrap().trim_start_matches('/'));
        let body = fs::read(&file).or_else(|_| fs::read(file.join("index.html")));
        let body = body.unwrap_or_else(|_| b"hello\n".into());
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {length}\r\n\r\n"
        )?;
        stream.write_all(&body)?;
    }
}
