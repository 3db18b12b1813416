//! Ranks tools for a query, by BM25.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::words::terms;
use crate::arguments::children;
use crate::tool::Tool;

/// How soon a term's count stops mattering, and how much a tool's length counts against it.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// What a term counts for, by where it stands.
const NAME: f32 = 3.0;
const DESCRIPTION: f32 = 1.0;
const PARAMETER: f32 = 0.5;

/// For each term, the positions of the tools that have it, in order, each with its score for the term.
pub(super) struct Index(HashMap<String, Vec<(usize, f32)>>);

impl Index {
    pub(super) fn new(tools: &[Tool]) -> Self {
        let (mut index, mut lengths) = (HashMap::<_, Vec<(usize, f32)>>::default(), vec![0.0; tools.len()]);
        for (position, tool) in tools.iter().enumerate() {
            for (text, weight) in texts(tool) {
                terms(text, |term| {
                    lengths[position] += weight;
                    let counts = index.entry(term).or_default();
                    match counts.last_mut() {
                        Some((last, count)) if *last == position => *count += weight,
                        _ => counts.push((position, weight)),
                    }
                });
            }
        }
        let (all, average) = (tools.len() as f32, lengths.iter().sum::<f32>() / tools.len() as f32);
        for counts in index.values_mut() {
            let rarity = ((all - counts.len() as f32 + 0.5) / (counts.len() as f32 + 0.5)).ln_1p();
            for (position, count) in counts {
                *count = rarity * *count * (K1 + 1.0) / (*count + K1 * (1.0 - B + B * lengths[*position] / average));
            }
        }
        Self(index)
    }

    /// The positions of the best `limit` tools, best first. Those that the query has `named` come before all others.
    pub(super) fn search(&self, query: &str, named: impl Iterator<Item = usize>, limit: usize) -> Vec<usize> {
        let (mut scores, mut seen) = (HashMap::<_, f32>::default(), HashSet::default());
        terms(query, |term| {
            let found = self.0.get(&term).filter(|_| seen.insert(term));
            found.into_iter().flatten().for_each(|(position, score)| *scores.entry(*position).or_default() += score);
        });
        scores.extend(named.map(|position| (position, f32::INFINITY)));
        let mut hits = Vec::from_iter(scores);
        let better = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if limit < hits.len() {
            hits.select_nth_unstable_by(limit, better);
            hits.truncate(limit);
        }
        hits.sort_unstable_by(better);
        hits.into_iter().map(|(position, _)| position).collect()
    }
}

/// All that is said about a tool, each with its weight.
fn texts(tool: &Tool) -> Vec<(&str, f32)> {
    let mut texts = vec![(tool.name(), NAME), (tool.description(), DESCRIPTION)];
    texts.extend(tool.title().map(|title| (title, DESCRIPTION)));
    let mut pending = vec![tool.schema()];
    while let Some(schema) = pending.pop() {
        let names = schema["properties"].as_object().into_iter().flat_map(|all| all.keys().map(String::as_str));
        let choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
        texts.extend(names.chain(schema["description"].as_str()).chain(choices).map(|text| (text, PARAMETER)));
        pending.extend(children(schema).map(|(_, inner)| inner));
    }
    texts
}
