//! Damage to valid samples, for the tests of parsers. `PROPTEST_CASES` sets how many are tried.

use std::ops::Range;

use bstr::ByteSlice;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// A fixed seed, so that a test tries the same cases in every run.
pub fn seeded() -> ProptestConfig {
    let rng_seed = prop::test_runner::RngSeed::Fixed(1);
    ProptestConfig { rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

const INSERTS: &[&str] = &[
    "\u{feff}",
    "\n",
    "\r",
    "\0",
    "\t",
    "    ",
    "\\",
    "\\\n",
    "\"",
    "'",
    "{",
    "}",
    "(",
    ")",
    "<",
    "#",
    "é",
    "\u{a0}",
    "../",
    "\x1b[",
    "-1",
    "99999999999999999999999",
];

const JSON_INSERTS: &[&str] = &[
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
const JSON_VALUES: &[&str] = &[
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

/// A list of random edits, which a property test can shrink.
#[derive(Clone, Debug)]
pub struct Damage(Vec<(Edit, Index, Index)>);

/// One edit, which applies to a span of the sample or at its start.
#[derive(Clone, Debug)]
enum Edit {
    Truncate,
    Cut,
    Repeat(usize),
    CopyTo(Index),
    Flip(u8),
    Insert(&'static str, usize),
    Crlf,
    CutLine,
    CopyLineTo(Index),
    /// Replaces the next JSON value.
    SetValue(String),
    /// Replaces this many bytes.
    Replace(usize, Vec<u8>),
}

/// Damage for source code and other text.
pub fn damage() -> impl Strategy<Value = Damage> {
    let times = || prop_oneof![4 => Just(1_usize), 1 => 2..100_usize];
    let insert = (select(INSERTS), times());
    let edit = prop_oneof![
        1 => Just(Edit::Truncate),
        2 => Just(Edit::Cut),
        2 => times().prop_map(Edit::Repeat),
        2 => any::<Index>().prop_map(Edit::CopyTo),
        2 => any::<u8>().prop_map(Edit::Flip),
        4 => insert.prop_map(|(text, times)| Edit::Insert(text, times)),
        1 => Just(Edit::Crlf),
    ];
    prop::collection::vec((edit, any::<Index>(), any::<Index>()), 1..4).prop_map(Damage)
}

/// Damage for JSON and event streams. Most of it keeps the syntax valid, to get past the parser.
pub fn json_damage(edits: Range<usize>) -> impl Strategy<Value = Damage> {
    let edit = prop_oneof![
        1 => Just(Edit::Truncate),
        1 => Just(Edit::Cut),
        1 => (1..8_usize).prop_map(Edit::Repeat),
        1 => any::<u8>().prop_map(Edit::Flip),
        1 => select(JSON_INSERTS).prop_map(|text| Edit::Insert(text, 1)),
        1 => Just(Edit::CutLine),
        1 => any::<Index>().prop_map(Edit::CopyLineTo),
        1 => (0..140_usize).prop_map(|depth| Edit::SetValue("[".repeat(depth) + &"]".repeat(depth))),
        4 => select(JSON_VALUES).prop_map(|value| Edit::SetValue(value.into())),
    ];
    prop::collection::vec((edit, any::<Index>(), any::<Index>()), edits).prop_map(Damage)
}

/// `sample` with parts replaced by `pieces`, bytes or its own text, some repeated many times.
pub fn spliced(sample: &'static str, pieces: &'static [&str]) -> impl Strategy<Value = Vec<u8>> {
    let piece = select(pieces).prop_map(|it| it.as_bytes().to_vec());
    let stretch = (0..sample.len(), 0..80_usize)
        .prop_map(move |(from, length)| sample.bytes().skip(from).take(length).collect());
    let new = prop_oneof![3 => piece, 1 => any::<u8>().prop_map(|it| vec![it]), 1 => stretch];
    let times = prop_oneof![8 => 0..3_usize, 1 => 100..3000_usize];
    let edit = (any::<Index>(), 0..8_usize, new, times);
    let edit =
        edit.prop_map(|(at, cut, new, times)| (Edit::Replace(cut, new.repeat(times)), at, at));
    prop::collection::vec(edit, 1..6).prop_map(move |edits| Damage(edits).of(sample))
}

impl Damage {
    pub fn of(&self, sample: impl AsRef<[u8]>) -> Vec<u8> {
        let mut bytes = sample.as_ref().to_vec();
        for (edit, from, length) in &self.0 {
            let from = from.index(bytes.len() + 1);
            let to = from + length.index((bytes.len() - from).min(100) + 1);
            let piece = bytes[from..to].to_vec();
            let (range, new) = match edit {
                Edit::Truncate => (from..bytes.len(), Vec::new()),
                Edit::Cut => (from..to, Vec::new()),
                Edit::Repeat(times) => (to..to, piece.repeat(*times)),
                Edit::CopyTo(place) => {
                    let place = place.index(bytes.len() + 1);
                    (place..place, piece)
                }
                Edit::Flip(byte) => (from..to.min(from + 1), vec![*byte]),
                Edit::Insert(text, times) => (from..from, text.repeat(*times).into_bytes()),
                Edit::Crlf => (0..bytes.len(), bytes.replace("\n", "\r\n")),
                Edit::CutLine => (line_at(&bytes, from), Vec::new()),
                Edit::CopyLineTo(place) => {
                    let place = line_at(&bytes, place.index(bytes.len() + 1)).start;
                    (place..place, [&bytes[line_at(&bytes, from)], b"\n"].concat())
                }
                Edit::SetValue(value) => (value_after(&bytes, from), value.clone().into_bytes()),
                Edit::Replace(cut, new) => (from..bytes.len().min(from + cut), new.clone()),
            };
            bytes.splice(range, new);
        }
        bytes
    }
}

/// Splits `bytes` into pieces, cycling through `sizes`.
pub fn in_pieces(mut bytes: &[u8], sizes: &[usize]) -> Vec<Vec<u8>> {
    let next = |size: &usize| {
        let piece = bytes.split_off(..bytes.len().min(*size))?;
        (!piece.is_empty()).then(|| piece.to_vec())
    };
    sizes.iter().cycle().map_while(next).collect()
}

fn line_at(bytes: &[u8], at: usize) -> Range<usize> {
    let is_feed = |byte: &u8| *byte == b'\n';
    let start = bytes[..at].iter().rposition(is_feed).map_or(0, |feed| feed + 1);
    start..bytes[at..].iter().position(is_feed).map_or(bytes.len(), |feed| at + feed + 1)
}

/// The JSON value behind the next colon, or else an empty range.
fn value_after(bytes: &[u8], at: usize) -> Range<usize> {
    let start = bytes[at..].iter().position(|byte| *byte == b':').map_or(at, |it| at + it + 1);
    let mut values = serde_json::Deserializer::from_slice(&bytes[start..]).into_iter();
    let value: Option<serde_json::Result<serde_json::Value>> = values.next();
    start..start + if matches!(value, Some(Ok(_))) { values.byte_offset() } else { 0 }
}

/// A function with this many blocks, each in the last, and a string in the innermost.
pub fn nested_python(depth: usize) -> String {
    let blocks: String = (1..depth).map(|level| format!("{}if a:\n", " ".repeat(level))).collect();
    format!("def total(a):\n{blocks}{}return 'a'\n", " ".repeat(depth))
}
