//! How well a file's path, text and symbols match a goal: BM25, with a field for each.

use std::collections::{BTreeMap, HashMap};

use donegate_core::text::clip;

use super::terms::{for_each_term, term_of};

const MAX_HINT_BYTES: usize = 64 << 10;
/// BM25's usual constants: how soon repeats stop counting, and how much length is held against a file.
const SATURATION: f64 = 1.2;
const LENGTH_PENALTY: f64 = 0.75;

pub(super) struct Query {
    index: HashMap<String, usize>,
    weights: Vec<f64>,
}

/// How often each of a query's terms occurs in a text.
#[derive(Default)]
pub(super) struct Counts {
    by_term: BTreeMap<usize, u32>,
    length: usize,
}

impl Query {
    pub(super) fn new(goal: &str, hints: &str) -> Self {
        let mut query = Self { index: HashMap::new(), weights: Vec::new() };
        let (goal, hints) = (query.learn(goal), query.learn(&clip(hints, MAX_HINT_BYTES)));
        // A test report has many more words than a goal, so together they weigh as much as it does.
        let share = (goal.by_term.len().max(5) as f64 / hints.by_term.len() as f64).min(0.5);
        for (counts, share) in [(goal, 1.0), (hints, share)] {
            for (term, count) in counts.by_term {
                query.weights[term] += share * (1.0 + f64::from(count).ln());
            }
        }
        query
    }

    fn learn(&mut self, text: &str) -> Counts {
        for_each_term(text, |term| {
            let next = self.index.len();
            self.index.entry(term.to_owned()).or_insert(next);
        });
        self.weights.resize(self.index.len(), 0.0);
        self.count(text)
    }

    pub(super) fn count(&self, text: &str) -> Counts {
        let mut counts = Counts::default();
        for_each_term(text, |term| {
            counts.length += 1;
            if let Some(term) = self.index.get(term) {
                *counts.by_term.entry(*term).or_default() += 1;
            }
        });
        counts
    }

    /// Counts each name once, and only whole.
    pub(super) fn count_names<'a>(&self, names: impl Iterator<Item = &'a str>) -> Counts {
        let terms = names.filter_map(|name| self.index.get(&term_of(name)));
        Counts { by_term: terms.map(|term| (*term, 1)).collect(), length: 0 }
    }

    /// Weighs each term by its inverse document frequency in these texts.
    pub(super) fn among<'a>(&self, texts: impl Iterator<Item = &'a Counts>) -> Scorer {
        let (mut having, mut total, mut length) = (vec![0.0; self.weights.len()], 0.0, 0);
        for counts in texts {
            counts.by_term.keys().for_each(|term| having[*term] += 1.0);
            (total, length) = (total + 1.0, length + counts.length);
        }
        let rarity = |having: f64| ((total - having + 0.5) / (having + 0.5)).ln_1p();
        let weights = self.weights.iter().zip(having).map(|(weight, n)| weight * rarity(n));
        Scorer { weights: weights.collect(), usual_length: (length as f64 / total).max(1.0) }
    }
}

pub(super) struct Scorer {
    weights: Vec<f64>,
    usual_length: f64,
}

impl Scorer {
    /// For long texts, where repeats and length matter.
    pub(super) fn of_text(&self, counts: &Counts) -> f64 {
        let length = counts.length as f64 / self.usual_length;
        let damping = SATURATION * (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length);
        let score = |(term, count): (&usize, &u32)| {
            let count = f64::from(*count);
            self.weights[*term] * count * (SATURATION + 1.0) / (count + damping)
        };
        counts.by_term.iter().map(score).sum()
    }

    /// For paths and names, where a term is there or not.
    pub(super) fn of_name(&self, counts: &Counts) -> f64 {
        counts.by_term.keys().map(|term| self.weights[*term]).sum()
    }
}
