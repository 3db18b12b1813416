//! The claims that are tried, each written twice: for the machine, and by hand as cells for the oracle.

use std::any::TypeId;

use super::oracle::{CONTEXT, Cells};
use crate::order::{Access, Claim};

/// The keys `a` and `b` of the group `g`, all of that group, and the group `h`.
const A: u8 = 1;
const B: u8 = 2;
pub(super) const G: u8 = A | B | 4;
const H: u8 = 8;

pub(super) fn context() -> TypeId {
    TypeId::of::<()>()
}

/// `name` is `exclusive`, `read`, `independent`, or words such as `r:g/a w:h context`.
pub(super) fn named(name: &str) -> (Access, Cells) {
    let mut cells = Cells { reads: 0, writes: 0, groups: 0 };
    match name {
        "exclusive" => return (Access::exclusive(), Cells { writes: u8::MAX, ..cells }),
        "read" => return (Access::read(), Cells { reads: u8::MAX, ..cells }),
        "independent" => return (Access::independent(), cells),
        _ => {}
    }
    let claims = name.split(' ').filter_map(|word| word.split_once(':')).map(|(mode, node)| {
        let (bits, group) = match node {
            "g/a" => (A, 1),
            "g/b" => (B, 1),
            "g" => (G, 1),
            "h" => (H, 2),
            _ => panic!("no such node: {node}"),
        };
        cells.groups |= group;
        *(if mode == "w" { &mut cells.writes } else { &mut cells.reads }) |= bits;
        let claim = if mode == "w" { Claim::write(&node[..1]) } else { Claim::read(&node[..1]) };
        node.get(2..).into_iter().fold(claim, Claim::key)
    });
    let mut access = Access::from_iter(claims);
    if name.ends_with(" context") {
        access.claim_context(context(), "context", cells.writes != 0);
        *(if cells.writes == 0 { &mut cells.reads } else { &mut cells.writes }) |= CONTEXT;
    }
    (access, cells)
}

/// Whether to name the key `b` now would mirror a run that names `a`: no `earlier` call tells the two apart, and nor does
/// the choice of `all` claims.
pub(super) fn is_mirror(cells: Cells, mut earlier: impl Iterator<Item = Cells>, all: &[(Access, Cells)]) -> bool {
    let swap = |bits: u8| bits & !(A | B) | (bits & A) << 1 | (bits & B) >> 1;
    let mirror = |cells: Cells| Cells { reads: swap(cells.reads), writes: swap(cells.writes), ..cells };
    (cells.reads | cells.writes) & G == B
        && earlier.all(|cells| mirror(cells) == cells)
        && all.iter().all(|one| all.iter().any(|other| other.1 == mirror(one.1)))
}

/// What a call that holds `held` has left once it narrows to `name`, if it holds that. Its context stays.
pub(super) fn narrowed(held: Cells, (access, cells): &(Access, Cells)) -> Option<(Access, Cells)> {
    let (mut access, mut cells) = (access.clone(), *cells);
    let is_held = cells.writes & !held.writes == 0 && cells.reads & !(held.reads | held.writes) == 0;
    if (held.reads | held.writes) & CONTEXT != 0 && held.groups != 0 {
        access.claim_context(context(), "context", held.writes & CONTEXT != 0);
        (cells.reads, cells.writes) = (cells.reads | held.reads & CONTEXT, cells.writes | held.writes & CONTEXT);
    }
    (is_held && cells != held).then_some((access, cells))
}
