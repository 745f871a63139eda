//! What a command agent prints, kept in a file while its run is driven so that `watch` can show it.
//!
//! The log keeps only the start and the end of that output. The file's first line is an id, by
//! which a reader knows that the file has been replaced.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use donegate_core::text::{clip, readable};
use donegate_host::secrets::Secrets;

/// A longer file is replaced by an empty one.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// The most that one write adds, and the longest line that is held back for its end.
const MAX_PIECE_BYTES: usize = 64 << 10;
/// Sixteen digits and a newline.
const ID_BYTES: usize = 17;

pub(super) struct LiveOutput {
    path: PathBuf,
    writer: Mutex<Writer>,
}

#[derive(Default)]
struct Writer {
    file: Option<File>,
    unfinished_line: Vec<u8>,
}

pub(crate) fn output_path(home: &Path, run: &str) -> PathBuf {
    home.join("output").join(run)
}

impl LiveOutput {
    pub(super) fn new(home: &Path, run: &str) -> Self {
        Self { path: output_path(home, run), writer: Mutex::default() }
    }

    /// Writes whole lines only, since a colour code inside a secret hides it until it is removed.
    pub(super) fn push(&self, printed: &[u8], is_last: bool, secrets: &Secrets) {
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let held = &mut writer.unfinished_line;
        held.extend_from_slice(printed);
        let whole = held.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        let end = if is_last || held.len() - whole > MAX_PIECE_BYTES { held.len() } else { whole };
        let text = readable(&Vec::from_iter(held.drain(..end)));
        if !text.is_empty() {
            let text = secrets.redact(text.strip_suffix('\n').unwrap_or(&text));
            // A run must not fail for the sake of someone who may be watching it.
            let _ = self.append(&mut writer.file, &(clip(&text, MAX_PIECE_BYTES) + "\n"));
        }
    }

    fn append(&self, slot: &mut Option<File>, text: &str) -> io::Result<()> {
        let has_room = |file: &File| file.metadata().is_ok_and(|it| it.len() < MAX_FILE_BYTES);
        let file = match slot.take().filter(has_room) {
            Some(file) => file,
            None => {
                self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
                let _ = fs::remove_file(&self.path);
                let mut file = File::create(&self.path)?;
                file.write_all(format!("{:016x}\n", fastrand::u64(..)).as_bytes())?;
                file
            }
        };
        slot.insert(file).write_all(text.as_bytes())
    }
}

impl Drop for LiveOutput {
    fn drop(&mut self) {
        // With no file of its own, this must leave that of the run's real driver alone.
        if self.writer.get_mut().is_ok_and(|writer| writer.file.is_some()) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The lines that a run's agent has printed on this machine since `cursor`, and the next cursor.
/// `None` if it has printed nothing, or the run is no longer driven.
pub fn read_output(home: &Path, run: &str, cursor: Option<&str>) -> Option<(Vec<String>, String)> {
    let (mut file, mut id) = (File::open(output_path(home, run)).ok()?, [0; ID_BYTES]);
    file.read_exact(&mut id).ok()?;
    let id = str::from_utf8(&id).ok()?.trim_end();
    let known = cursor.and_then(|it| it.strip_prefix(id)?.strip_prefix('-')?.parse::<u32>().ok());
    let (start, mut bytes) = (known.map_or(ID_BYTES as u64, u64::from), Vec::new());
    file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut bytes)).ok()?;
    bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1));
    let lines = String::from_utf8_lossy(&bytes).lines().map(String::from).collect();
    Some((lines, format!("{id}-{}", start + bytes.len() as u64)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_each_whole_line_once_without_secrets_and_the_file_stays_small() {
        let (home, secrets) = (tempfile::tempdir().unwrap(), Secrets::default());
        secrets.learn([secrecy::SecretString::from("planted-secret-0123456789")]);
        let output = LiveOutput::new(home.path(), "run");
        let read = |cursor: &str| read_output(home.path(), "run", Some(cursor)).unwrap();
        output.push(b"one\nplanted-secret\x1b[0m-01234", false, &secrets);
        let (lines, cursor) = read("");
        assert_eq!(lines, ["one"]);
        output.push(b"56789 two", true, &secrets);
        let (lines, cursor) = read(&cursor);
        assert!(matches!(&lines[..], [it] if it.ends_with(" two") && !it.contains("planted")));
        assert!(read(&cursor).0.is_empty());

        for _ in 0..20 {
            output.push("filler\n".repeat(9000).as_bytes(), false, &secrets);
        }
        output.push(b"last", true, &secrets);
        assert!(output_path(home.path(), "run").metadata().unwrap().len() < MAX_FILE_BYTES);
        assert_eq!(read(&cursor).0.last().unwrap(), "last");
        drop(output);
        assert!(read_output(home.path(), "run", None).is_none());
    }
}
