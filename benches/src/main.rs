//! Prints each benchmark as a Markdown table. Arguments choose sections, and none means all.

mod chart;
mod compile;
mod dispatch;
mod domains;
mod growth;
mod instructions;
mod journals;
mod measure;
mod overheads;
mod peers;
mod scale;
mod search;
mod streams;
mod turns;
mod workloads;

fn main() {
    let sections: [(&str, fn()); 12] = [
        ("turns", turns::run),
        ("streams", streams::run),
        ("journals", journals::run),
        ("domains", domains::run),
        ("dispatch", dispatch::run),
        ("overheads", overheads::run),
        ("instructions", instructions::run),
        ("scale", scale::batches),
        ("growth", growth::run),
        ("search", search::run),
        ("sessions", scale::sessions),
        ("compile", compile::run),
    ];
    // Once glibc has freed a block this large it keeps smaller ones, as in a program that has run for
    // a while. Otherwise page faults decide the figures for large arguments, for every contestant.
    drop(std::hint::black_box(vec![0_u8; 30 << 20]));
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    let names = sections.map(|(name, _)| name);
    assert!(chosen.iter().all(|name| names.contains(&name.as_str())), "the sections are {names:?}");
    for (name, run) in
        sections.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|one| one == name))
    {
        println!("\n## {name}");
        run();
    }
}
