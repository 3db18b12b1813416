//! The inputs that can come next.

use super::claims;
use super::oracle::{CONTEXT, Cells, Doing, Fate, Oracle, Stance};
use crate::order::Access;

/// What may happen, beside what always may: calls that succeed, fail or time out, and turns that are
/// finished, cancelled or dropped.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    /// In all turns together.
    pub(super) calls: usize,
    pub(super) turns: usize,
    pub(super) claims: &'static [&'static str],
    pub(super) approval: bool,
    pub(super) streaming: bool,
    /// A call may keep its claims past its outcome, as a thread does.
    pub(super) threads: bool,
    /// A running call may narrow to any of the claims that it holds.
    pub(super) narrowing: bool,
    /// Calls come through views with each execution.
    pub(super) views: bool,
    /// Calls are deferred, and one turn is resumed.
    pub(super) pausing: bool,
    /// Turns are halted too.
    pub(super) halting: bool,
}

/// One input. Calls and turns are named by their indices in the oracle.
#[derive(Clone, Copy, Debug)]
pub(super) enum Move {
    Open {
        streaming: bool,
    },
    Submit {
        turn: usize,
        claims: usize,
        asks: bool,
        stance: Stance,
    },
    Refuse(usize),
    EndStream(usize),
    Cancel(usize),
    Drop(usize),
    Finish(usize),
    Halt(usize),
    /// Opens a turn for the calls of one that has paused. It may leave the earliest deferred call unresolved.
    Resume {
        turn: usize,
        leaves_one: bool,
    },
    /// Part of a resume: submits a pending call again, or counts any call as it stands.
    Again {
        call: usize,
        submits: bool,
    },
    Close,
    Begin(usize),
    Approve(usize),
    Narrow {
        call: usize,
        claims: usize,
    },
    End(usize, Fate),
    Linger(usize, Fate),
    Release(usize),
    Update(usize),
}

/// All that can happen next. There is nothing only once every turn has been and gone.
pub(super) fn moves(bound: &Bound, claims: &[(Access, Cells)], oracle: &Oracle, closed: bool) -> Vec<Move> {
    let (Bound { approval, streaming, threads, pausing, .. }, Oracle { calls, turns, .. }) = (*bound, oracle);
    let mut moves = Vec::new();
    let choices = |allowed| [false, true].into_iter().filter(move |&yes| allowed || !yes);
    let stances = |claims: usize, cells: Cells| {
        let (views, sequential) = (bound.views, oracle.rules.sequential);
        let is_open = views && cells.is_exclusive();
        let all = [(Stance::Claimed, !sequential), (Stance::Alone, sequential || views), (Stance::Loose, is_open)];
        all.into_iter().filter_map(move |(stance, is_tried)| is_tried.then_some((claims, stance)))
    };
    if turns.len() < bound.turns {
        moves.extend(choices(streaming).map(|streaming| Move::Open { streaming }));
    } else if turns.len() == bound.turns {
        let paused = (0..turns.len()).filter(|&turn| turns[turn].gone && oracle.can_resume(turn));
        moves.extend(paused.flat_map(|turn| [false, true].map(|leaves_one| Move::Resume { turn, leaves_one })));
    }
    for (turn, state) in turns.iter().enumerate().filter(|(_, state)| !state.gone && !state.dropped) {
        if calls.len() < bound.calls && turn < bound.turns {
            let is_new = |&n: &usize| !claims::is_mirror(claims[n].1, calls.iter().map(|call| call.cells), claims);
            for (claims, stance) in (0..claims.len()).filter(is_new).flat_map(|n| stances(n, claims[n].1)) {
                moves.extend(choices(approval).map(|asks| Move::Submit { turn, claims, asks, stance }));
            }
            moves.push(Move::Refuse(turn));
        }
        moves.push(Move::Drop(turn));
        moves.extend((!state.cancelled).then_some(Move::Cancel(turn)));
        moves.extend((bound.halting && !state.halted && !state.cancelled).then_some(Move::Halt(turn)));
        moves.extend(state.streaming.then_some(Move::EndStream(turn)));
        moves.extend((!state.streaming && oracle.is_answered(turn)).then_some(Move::Finish(turn)));
    }
    moves.extend((!closed && turns.iter().any(|turn| !turn.gone)).then_some(Move::Close));
    for (n, call) in calls.iter().enumerate() {
        match call.doing {
            Doing::Due => moves.push(Move::Begin(n)),
            Doing::Busy if call.asks => moves.extend([Move::Approve(n), Move::End(n, Fate::Denied)]),
            Doing::Busy => {
                moves.extend([Fate::Ok, Fate::Failed, Fate::CutShort].map(|fate| Move::End(n, fate)));
                moves.extend([Fate::Ok, Fate::CutShort].map(|fate| Move::Linger(n, fate)).iter().filter(|_| threads));
            }
            Doing::Lingering => moves.push(Move::Release(n)),
            Doing::Waiting | Doing::Gone => {}
        }
        // The approver or a hook defers it, before its tool has done anything.
        if pausing && call.doing == Doing::Busy && call.held == call.cells && !call.has_update {
            moves.push(Move::End(n, Fate::Deferred));
            moves.extend((threads && !call.asks).then_some(Move::Linger(n, Fate::Deferred)));
        }
        let runs = call.doing == Doing::Busy && !call.asks;
        let narrows = |&smaller: &usize| claims::narrowed(call.held, &claims[smaller]).is_some();
        let smaller = (0..claims.len()).filter(|_| runs && bound.narrowing).filter(narrows);
        moves.extend(smaller.map(|claims| Move::Narrow { call: n, claims }));
        let reads_context = call.cells.is_read_only() && call.held.reads & CONTEXT != 0 && call.held.groups != 0;
        moves.extend((runs && reads_context && !call.has_update).then_some(Move::Update(n)));
    }
    moves
}
