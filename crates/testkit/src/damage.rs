//! Damage to valid samples, for the tests of parsers. `PROPTEST_CASES` sets how many are tried.

use bstr::ByteSlice;
use proptest::prelude::*;
use proptest::sample::Index;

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

#[derive(Clone, Debug)]
pub struct Damage(Vec<(Harm, Index, Index)>);

/// What happens between two places, or at the first of them.
#[derive(Clone, Debug)]
enum Harm {
    Truncate,
    Cut,
    Repeat(usize),
    CopyTo(Index),
    Flip(u8),
    Insert(&'static str, usize),
    Crlf,
}

pub fn damage() -> impl Strategy<Value = Damage> {
    let times = || prop_oneof![4 => Just(1_usize), 1 => 2..100_usize];
    let insert = (prop::sample::select(INSERTS), times());
    let harm = prop_oneof![
        1 => Just(Harm::Truncate),
        2 => Just(Harm::Cut),
        2 => times().prop_map(Harm::Repeat),
        2 => any::<Index>().prop_map(Harm::CopyTo),
        2 => any::<u8>().prop_map(Harm::Flip),
        4 => insert.prop_map(|(text, times)| Harm::Insert(text, times)),
        1 => Just(Harm::Crlf),
    ];
    prop::collection::vec((harm, any::<Index>(), any::<Index>()), 1..4).prop_map(Damage)
}

impl Damage {
    pub fn of(&self, sample: impl AsRef<[u8]>) -> Vec<u8> {
        let mut bytes = sample.as_ref().to_vec();
        for (harm, from, length) in &self.0 {
            let from = from.index(bytes.len() + 1);
            let to = from + length.index((bytes.len() - from).min(100) + 1);
            let piece = bytes[from..to].to_vec();
            let (range, new) = match harm {
                Harm::Truncate => (from..bytes.len(), Vec::new()),
                Harm::Cut => (from..to, Vec::new()),
                Harm::Repeat(times) => (to..to, piece.repeat(*times)),
                Harm::CopyTo(place) => {
                    let place = place.index(bytes.len() + 1);
                    (place..place, piece)
                }
                Harm::Flip(byte) => (from..to.min(from + 1), vec![*byte]),
                Harm::Insert(text, times) => (from..from, text.repeat(*times).into_bytes()),
                Harm::Crlf => (0..bytes.len(), bytes.replace("\n", "\r\n")),
            };
            bytes.splice(range, new);
        }
        bytes
    }
}

/// A function with this many blocks, each in the last, and a string in the innermost.
pub fn nested_python(depth: usize) -> String {
    let blocks: String = (1..depth).map(|level| format!("{}if a:\n", " ".repeat(level))).collect();
    format!("def total(a):\n{blocks}{}return 'a'\n", " ".repeat(depth))
}
