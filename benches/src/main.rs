//! Prints each benchmark as a Markdown table. Arguments choose sections, and none means all.

mod chart;
mod compile;
mod dispatch;
mod measure;
mod peers;
mod scale;
mod streams;
mod turns;
mod workloads;

fn main() {
    let sections: [(&str, fn()); 6] = [
        ("turns", turns::run),
        ("streams", streams::run),
        ("dispatch", dispatch::run),
        ("scale", scale::batches),
        ("sessions", scale::sessions),
        ("compile", compile::run),
    ];
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    let names = sections.map(|(name, _)| name);
    assert!(chosen.iter().all(|name| names.contains(&name.as_str())), "the sections are {names:?}");
    for (name, run) in sections.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|one| one == name)) {
        println!("\n## {name}");
        run();
    }
}
