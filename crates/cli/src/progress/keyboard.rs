//! Reading the terminal without waiting on it.
//!
//! A read that blocks could not be handed from steering to a prompt, and would stop the whole run
//! as soon as the user put it in the background.

use std::io::stdin;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp};

pub(super) const POLL: Duration = Duration::from_millis(50);

enum Typed {
    Nothing,
    Text(String),
    /// Ctrl-D, or the terminal has closed.
    End,
}

fn read() -> Typed {
    let stdin = stdin();
    let in_background = tcgetpgrp(&stdin).is_ok_and(|group| group != rustix::process::getpgrp());
    let mut wanted = [PollFd::new(&stdin, PollFlags::IN)];
    if in_background || poll(&mut wanted, Some(&Timespec::default())) != Ok(1) {
        return Typed::Nothing;
    }
    // A terminal's longest line.
    let mut line = [0_u8; 4096];
    match rustix::io::read(&stdin, &mut line[..]) {
        Ok(length) if length > 0 => Typed::Text(String::from_utf8_lossy(&line[..length]).into()),
        Err(error) if error == Errno::INTR || error == Errno::AGAIN => Typed::Nothing,
        _ => Typed::End,
    }
}

/// Waits for one line. `None` at the end of the input.
pub(super) async fn line() -> Option<String> {
    let mut line = String::new();
    while !line.ends_with(['\n', '\r']) {
        match read() {
            Typed::Nothing => tokio::time::sleep(POLL).await,
            Typed::Text(text) => line += &text,
            Typed::End => return None,
        }
    }
    Some(line)
}

/// All the lines that have been entered, so that pasted text stays together.
pub(super) fn entered() -> Option<String> {
    // A terminal that does not collect lines belongs to another program, such as a pager.
    if !tcgetattr(stdin()).is_ok_and(|it| it.local_modes.contains(LocalModes::ICANON)) {
        return None;
    }
    let mut lines = String::new();
    while let Typed::Text(text) = read() {
        lines += &text;
    }
    (!lines.is_empty()).then_some(lines)
}
