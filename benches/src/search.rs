//! Building the index of a registry, and a query in it.

use serde_json::{Value, json};
use tool_runtime::{Registry, Tool};

use crate::measure::{Rounds, brief, heading, row, time};

/// Made-up words, of which a few are common and most are rare.
fn words(random: &mut fastrand::Rng, count: usize) -> Vec<String> {
    let word = |rank: u32| format!("{rank:o}").bytes().flat_map(|digit| [char::from(digit + 58), 'o']).collect();
    (0..count).map(|_| word(20_000_f64.powf(random.f64()) as u32)).collect()
}

fn registry(size: usize) -> Registry {
    let random = &mut fastrand::Rng::with_seed(1);
    let tools = (0..size).map(|number| {
        let names = words(random, 3).into_iter();
        let properties =
            Value::from_iter(names.map(|name| (name, json!({ "description": words(random, 8).join(" ") }))));
        let (name, description) = (format!("{}_{number}", words(random, 2).join("_")), words(random, 20).join(" "));
        let echo = async |value: Value| Ok::<_, String>(value);
        Tool::dynamic(name, description, json!({ "properties": properties }), echo).unwrap()
    });
    Registry::builder().tools(tools).build().unwrap()
}

pub fn run() {
    let (registries, query) = ([1000, 10_000].map(registry), words(&mut fastrand::Rng::with_seed(2), 12).join(" "));
    assert_eq!(registries[1].search(&query, 5).len(), 5);
    let rounds = Rounds::run(11, 3, |n| {
        // A filtered registry has no index yet.
        let registry = registries.get(n).map_or(registries[1].clone(), |all| all.filter(|_| true).unwrap());
        time(|| registry.search(&query, 5).len())
    });
    heading(&["Search", "Time", "Against the row above"]);
    let titles = ["Indexing 1,000 tools", "Indexing 10,000 tools", "A query of 12 words among those"];
    for (n, title) in titles.into_iter().enumerate() {
        let ratio = n.checked_sub(1).map_or("-".to_owned(), |above| format!("{:.4}×", rounds.ratio(n, above)));
        row(title, [brief(rounds.seconds(n)), ratio]);
    }
}
