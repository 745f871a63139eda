//! Damage to a valid sample, for fuzzing, in forms that a property test can shrink.

use proptest::prelude::*;

/// A kind of damage, a place, and a length or a choice. Any numbers will do.
pub type Edit = (u8, u16, u16);

const TOKENS: [&str; 16] = [
    "\r\n",
    "\r",
    "\n",
    "\n\n",
    "\u{feff}",
    "\0",
    "\"",
    "\\",
    "\\ud800",
    "{",
    "[",
    ",",
    ":",
    "/../",
    "data: ",
    "data: [DONE]\n\n",
];
const VALUES: [&str; 12] = [
    "null",
    "true",
    "-1",
    "0.5",
    "1e999",
    "18446744073709551615",
    "99999999999999999999999",
    "\"\"",
    "\"error\"",
    "[]",
    "{}",
    "[null,{}]",
];

pub fn mutated(sample: &[u8], edits: &[Edit]) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for &(kind, place, size) in edits {
        let (at, size) = (usize::from(place) % (bytes.len() + 1), usize::from(size));
        let span = at..bytes.len().min(at + size % 64);
        let (range, with) = match kind % 12 {
            0 => (at..bytes.len(), Vec::new()),
            1 => (span, Vec::new()),
            2 => (at..at, bytes[span].repeat(1 + size % 7)),
            3 => (at..bytes.len().min(at + 1), vec![size as u8]),
            4 => (at..at, TOKENS[size % TOKENS.len()].into()),
            // The rest keep the syntax whole, to reach what lies behind the parser.
            5 => (line_at(&bytes, at), Vec::new()),
            6 => {
                let to = line_at(&bytes, size % (bytes.len() + 1)).start;
                (to..to, [&bytes[line_at(&bytes, at)], b"\n"].concat())
            }
            7 => (
                value_after(&bytes, at),
                ["[", "]"].map(|it| it.repeat(size % 140)).concat().into(),
            ),
            _ => (value_after(&bytes, at), VALUES[size % VALUES.len()].into()),
        };
        bytes.splice(range, with);
    }
    bytes
}

/// Each edit puts a piece, a byte or a stretch of the text in the place of another stretch.
pub fn spliced(sample: &'static str, pieces: &'static [&str]) -> impl Strategy<Value = Vec<u8>> {
    let piece = prop::sample::select(pieces).prop_map(|it| it.as_bytes().to_vec());
    let stretch = (0..sample.len(), 0..80_usize)
        .prop_map(move |(from, length)| sample.bytes().skip(from).take(length).collect());
    let new = prop_oneof![3 => piece, 1 => any::<u8>().prop_map(|it| vec![it]), 1 => stretch];
    let times = prop_oneof![8 => 0..3_usize, 1 => 100..3000_usize];
    let edit = (any::<prop::sample::Index>(), 0..8_usize, new, times);
    prop::collection::vec(edit, 1..6).prop_map(move |edits| {
        let mut text = sample.as_bytes().to_vec();
        for (place, cut, new, times) in edits {
            let at = place.index(text.len() + 1);
            text.splice(at..text.len().min(at + cut), new.repeat(times));
        }
        text
    })
}

/// Cuts by the sizes in turn, over and over.
pub fn in_pieces(mut bytes: &[u8], sizes: &[usize]) -> Vec<Vec<u8>> {
    let next = |size: &usize| {
        let piece = bytes.split_off(..bytes.len().min(*size))?;
        (!piece.is_empty()).then(|| piece.to_vec())
    };
    sizes.iter().cycle().map_while(next).collect()
}

fn line_at(bytes: &[u8], at: usize) -> std::ops::Range<usize> {
    let is_feed = |byte: &u8| *byte == b'\n';
    let start = bytes[..at].iter().rposition(is_feed).map_or(0, |feed| feed + 1);
    start..bytes[at..].iter().position(is_feed).map_or(bytes.len(), |feed| at + feed + 1)
}

/// The JSON value behind the next colon, or else an empty range.
fn value_after(bytes: &[u8], at: usize) -> std::ops::Range<usize> {
    let start = bytes[at..].iter().position(|byte| *byte == b':').map_or(at, |it| at + it + 1);
    let mut values = serde_json::Deserializer::from_slice(&bytes[start..]).into_iter();
    let value: Option<serde_json::Result<serde_json::Value>> = values.next();
    start..start + if matches!(value, Some(Ok(_))) { values.byte_offset() } else { 0 }
}
