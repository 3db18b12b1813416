//! The order against the definition of a conflict, applied to every pair of calls.

use std::any::TypeId;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::segment::Segment;
use super::tree::{ROOT, Tree};
use super::*;

/// Two claims are apart only where they first differ in two keys, or in two names of a path.
fn conflict(a: &Access, b: &Access) -> bool {
    let meet = |a: &Claim, b: &Claim| {
        let fork = a.node.iter().zip(&b.node).find(|(a, b)| a != b);
        (a.write || b.write) && fork.is_none_or(|(a, b)| a.division() != b.division())
    };
    let writes_all = |access: &Access| access.claims().contains(&Access::exclusive().claims()[0]);
    writes_all(a) || writes_all(b) || a.claims().iter().any(|a| b.claims().iter().any(|b| meet(a, b)))
}

fn access() -> impl Strategy<Value = Access> {
    let steps = prop::collection::vec((prop::bool::weighted(0.2), "[ab]"), 0..3);
    let claim = (any::<bool>(), "[gh]", steps).prop_map(|(write, group, steps)| {
        let group = if write { Claim::write(group) } else { Claim::read(group) };
        steps.into_iter().fold(group, |claim, (is_key, name)| if is_key { claim.key(name) } else { claim.path(name) })
    });
    prop_oneof![
        1 => Just(Access::exclusive()),
        2 => Just(Access::read()),
        12 => prop::collection::vec(claim, 0..4).prop_map(Access::from),
    ]
}

#[derive(Clone, Debug)]
enum Step {
    Submit(Access),
    /// Ends a running call.
    Finish(Index),
    /// Removes any call, running or waiting.
    Cancel(Index),
    /// Has a running call keep those of these claims that it holds.
    Narrow(Index, Vec<Access>),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        5 => access().prop_map(Step::Submit),
        3 => any::<Index>().prop_map(Step::Finish),
        1 => any::<Index>().prop_map(Step::Cancel),
        3 => (any::<Index>(), prop::collection::vec(access(), 3)).prop_map(|(call, to)| Step::Narrow(call, to)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_call_is_free_exactly_when_no_earlier_call_conflicts(steps in prop::collection::vec(step(), 1..80)) {
        let mut order = Order::new();
        let mut live: Vec<(Ticket, Access, u64)> = Vec::new();
        let mut running = Vec::new();
        for (number, step) in (0..).zip(steps) {
            let leaving = match step {
                Step::Submit(access) => {
                    let expected: Vec<_> = live.iter().filter(|c| conflict(&c.1, &access)).map(|c| c.2).collect();
                    for limit in [2, usize::MAX] {
                        let found: Vec<_> = order.blockers(&access, limit).iter().map(|b| b.0.number()).collect();
                        prop_assert_eq!(found, &expected[expected.len().saturating_sub(limit)..]);
                    }
                    let meets = live.iter().any(|c| c.1.is_read_only() && conflict(&c.1, &access));
                    prop_assert_eq!(order.meets(&access, Access::is_read_only), meets);
                    let (ticket, free) = order.push(number, access.clone(), |access| access);
                    running.extend(free.then_some(ticket));
                    live.push((ticket, access, number));
                    None
                }
                Step::Finish(index) => (!running.is_empty()).then(|| *index.get(&running)),
                Step::Cancel(index) => (!live.is_empty()).then(|| index.get(&live).0),
                Step::Narrow(_, _) if running.is_empty() => None,
                Step::Narrow(index, wanted) => {
                    let (ticket, held, _) = live.iter_mut().find(|call| call.0 == *index.get(&running)).unwrap();
                    let is_held = |claim: &&Claim| held.claims().iter().any(|own| own.covers(claim));
                    *held = wanted.iter().flat_map(Access::claims).filter(is_held).cloned().collect();
                    running.extend(order.narrow(*ticket, held));
                    order[*ticket] = held.clone();
                    None
                }
            };
            if let Some(ticket) = leaving {
                let mut freed = Tickets::new();
                drop(order.remove(ticket, &mut freed));
                prop_assert!(freed.is_sorted() && order.get(ticket).is_none());
                live.retain(|call| call.0 != ticket);
                running.retain(|&other| other != ticket);
                running.extend(freed);
            }
            running.sort();
            let free = |&n: &usize| !live[..n].iter().any(|earlier| conflict(&earlier.1, &live[n].1));
            let expected: Vec<_> = (0..live.len()).filter(free).map(|n| live[n].0).collect();
            prop_assert_eq!(&running, &expected);
            prop_assert_eq!((order.is_empty(), order.values().count()), (live.is_empty(), live.len()));
            for (ticket, access, _) in live.iter().filter(|call| running.contains(&call.0)) {
                let behind = live.iter().filter(|later| later.0 > *ticket && conflict(access, &later.1));
                let behind = Vec::from_iter(behind.map(|later| later.0));
                prop_assert_eq!([&order.behind(*ticket, |_, _| true), &order.later(*ticket, access)], [&behind; 2]);
            }
        }
    }

    #[test]
    fn an_index_finds_the_least_conflicting_value(
        entries in prop::collection::vec((access(), 0..20u8), 0..6),
        probe in access(),
    ) {
        let mut index = ClaimIndex::default();
        entries.iter().for_each(|(access, value)| index.insert(access, *value));
        let expected = entries.iter().filter(|m| conflict(&m.0, &probe)).map(|m| &m.1).min();
        prop_assert_eq!(index.conflict(&probe), expected);
        for claim in probe.claims() {
            let covered = entries.iter().flat_map(|m| m.0.claims()).any(|held| held.covers(claim));
            prop_assert_eq!(index.covers(claim), covered);
        }
    }

    #[test]
    fn claims_conflict_exactly_when_one_holds_a_slot_that_the_other_shuns(a in access(), b in access()) {
        let held = BTreeSet::from_iter(Slot::all(&a).map(Slot::id));
        let meet = Slot::all(&b).flat_map(Slot::rivals).any(|slot| held.contains(&slot.id()));
        prop_assert_eq!(meet, conflict(&a, &b));
        prop_assert_eq!(Slot::all(&a).any(|slot| slot.is_write()), a.claims().iter().any(Claim::is_write));
    }
}

fn resolved(claim: Claim) -> String {
    let mut access = Access::from(claim);
    let roots = [("fs", "/srv/Project"), ("win", r"C:\work")];
    access.resolve(&roots.map(|(group, root)| Root::new(group, Path::new(root)).unwrap()));
    access.claims()[0].resource()
}

#[test]
fn spellings_of_one_path_claim_one_node() {
    for path in ["a/b", "./a//b/", r"A\B", "a/./b/.", "/srv/project/a/b", "//srv/./PROJECT/a/b"] {
        assert_eq!(resolved(Claim::read("fs").path(path)), "fs/a/b", "{path}");
    }
    assert_eq!(resolved(Claim::read("win").path("c:/Work/a")), "win/a");
    for (a, b) in [("caf\u{e9}", "CAFE\u{301}"), ("ΟΔΟΣ", "οδος"), ("straße", "STRASSE"), ("ẞ", "ss")] {
        assert_eq!(Claim::read("fs").path(a), Claim::read("fs").path(b));
    }
}

#[test]
fn a_path_that_could_lead_anywhere_claims_its_group() {
    for path in ["a/../b", r"..\b", "~/a", "/etc/a", "/srv", "/srv/project2/a", r"D:\a", "", "."] {
        assert_eq!(resolved(Claim::read("fs").path(path)), "fs", "{path}");
    }
    assert_eq!(resolved(Claim::read("other").path("/srv/project/a")), "other");
    assert_eq!(resolved(Claim::read("fs").path("..").path("a").key(1)), "fs");
    assert_eq!(resolved(Claim::read("fs").path("a").path("../b")), "fs");
    assert_eq!(resolved(Claim::read("fs").path("a").path("/b")), "fs");
    assert_eq!(resolved(Claim::read("fs").path("srv").path("/project/a")), "fs");
}

#[test]
fn a_very_deep_path_claims_an_ancestor() {
    assert_eq!(Claim::read("fs").path("a/".repeat(10_000)), Claim::read("fs").path("a/".repeat(128)));
}

#[test]
fn keys_are_compared_exactly() {
    assert_ne!(Claim::read("db").key("A"), Claim::read("db").key("a"));
    assert_eq!(Claim::read("db").key(7), Claim::read("db").key("7"));
}

#[test]
fn an_access_is_equal_to_one_with_the_same_claims_and_shows_them() {
    let copy = || Access::from([Claim::read("fs").path("a"), Claim::write("db").key(7)]);
    let everything = || Access::from(Access::exclusive().claims().to_vec());
    assert_eq!(HashSet::from([copy(), copy(), everything(), Access::exclusive(), Access::read()]).len(), 3);
    assert_ne!(copy(), everything());
    let hash = |access| std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), access);
    assert_ne!(hash(copy()), hash(everything()));
    assert_eq!([copy(), Access::independent()].map(|access| access.to_string()), ["read fs/a, write db/7", "nothing"]);
    assert!(format!("{:?}", copy()).contains("\"db\""));
}

#[test]
fn the_part_of_an_access_within_some_groups_has_no_claim_on_another() {
    let within = |access: Access| access.within(|group| group == "fs");
    assert_eq!(within([Claim::read("fs"), Claim::write("db")].into()), Some(Claim::read("fs").into()));
    assert_eq!([Claim::write("db").into(), Access::exclusive()].map(within), [None, Some(Access::exclusive())]);
}

#[test]
fn the_numbers_of_slots_are_those_that_domains_have_stored() {
    let ids = |claim: Claim| Vec::from_iter(Slot::all(&claim.into()).map(|slot| slot.id().cast_signed()));
    let everything = 4354685563936836440;
    assert_eq!(ids(Claim::write("db").key(1)), [everything, -1794664239599072543, 3799769792103005933]);
    assert_eq!(ids(Claim::write("fs").path("a")), [everything, -6680195616421975269, 7184142500411141467]);
}

#[test]
fn a_stored_context_is_the_one_of_its_name_or_else_any() {
    let contexts = [(TypeId::of::<u8>(), "u8"), (TypeId::of::<u16>(), "u16")];
    let loaded = |name| {
        let mut access = Access::independent();
        access.claim_context(TypeId::of::<u8>(), name, true);
        Recorded::new(&access).access(&contexts).to_string()
    };
    assert_eq!(loaded("u8"), "write context u8");
    assert_eq!(loaded("renamed"), "write context u8, write context u16");
    assert_eq!(Recorded::new(&Access::read()).access(&contexts), Access::read());
}

/// So many that some of their 32-bit hashes are all but sure to be equal.
#[test]
fn a_tree_keeps_many_names_apart() {
    let mut tree = Tree::<()>::with_capacity(1);
    let nodes = (0..300_000).map(|name| tree.make_child(ROOT, &Segment::Key(name.to_string().into())));
    assert!(nodes.is_sorted_by(|a, b| a < b));
}
