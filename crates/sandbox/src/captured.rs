//! Output of any length in bounded memory.

use std::collections::VecDeque;

/// The head and the tail of a stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Captured {
    /// How many bytes the stream had, kept or not.
    pub total: u64,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    limit: usize,
}

impl Captured {
    /// An empty stream that keeps at most `limit` bytes.
    pub fn new(limit: u64) -> Self {
        Self { limit: usize::try_from(limit).unwrap_or(usize::MAX), ..Self::default() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let head_limit = self.limit / 2;
        let tail_limit = self.limit - head_limit;
        let (head, rest) = bytes.split_at(bytes.len().min(head_limit - self.head.len()));
        self.head.extend_from_slice(head);
        let rest = &rest[rest.len().saturating_sub(tail_limit)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(tail_limit));
        self.tail.extend(rest);
    }

    /// How many bytes between the head and the tail were not kept.
    pub fn omitted(&self) -> u64 {
        self.total - (self.head.len() + self.tail.len()) as u64
    }

    /// What was kept, with a line at the cut that says how much is missing.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = self.head.clone();
        if self.omitted() > 0 {
            bytes.extend(format!("\n[... {} bytes left out ...]\n", self.omitted()).bytes());
        }
        bytes.extend(&self.tail);
        bytes
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::Captured;

    #[test]
    fn what_is_kept_does_not_depend_on_how_the_stream_arrives() {
        let stream = b"0123456789abcdefghij";
        for limit in 0..=stream.len() + 1 {
            let expected = match stream.len().saturating_sub(limit) {
                0 => stream.to_vec(),
                cut => {
                    let marker = format!("\n[... {cut} bytes left out ...]\n");
                    [&stream[..limit / 2], marker.as_bytes(), &stream[limit / 2 + cut..]].concat()
                }
            };
            for piece in 1..=stream.len() {
                let mut captured = Captured::new(limit as u64);
                stream.chunks(piece).for_each(|bytes| captured.push(bytes));
                assert_eq!(captured.bytes(), expected, "limit {limit}, pieces of {piece}");
            }
        }
    }
}
