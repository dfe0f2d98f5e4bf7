//! What the first release offers in `emberwire_core::delivery`.

use std::fmt::Debug;
use std::ops::Range;

use emberwire_core::Millis;
use emberwire_core::delivery::{Ack, Entered, Ledger, Permit, Window};
use emberwire_core::memory::{Inline, Memory};

use crate::Auto;

constants! {
    usize: <Ledger<Inline<8, 256, 256>>>::MAX_RANGES;
}

enums! {
    Entered { New = 0, Duplicate = 1, Untracked = 2 };
    Permit { Wait = 0, Frame = 1, Probe = 2 };
}

implements! {
    for['a] impl Ack<'a>: [Auto + Copy + Debug];
    impl Entered: [Auto + Copy + Debug + Eq];
    impl Ledger<Inline<8, 256, 256>>: [Auto];
    for[M] impl Ledger<M> where [M: Memory]: [Default];
    impl Permit: [Auto + Copy + Debug + Eq];
    impl Window<Inline<8, 256, 256>>: [Auto];
    for[M] impl Window<M> where [M: Memory]: [Default];
}

methods! {
    for['a] impl Ack<'a> {
        fn floor(&self) -> u64;
    }
    for[M] impl Ledger<M> where [M: Memory] {
        fn new() -> Self;
        fn floor(&self) -> u64;
        fn ranges(&self) -> impl DoubleEndedIterator<Item = Range<u64>>;
        fn contains(&self, number: u64) -> bool;
        fn enter(&mut self, number: u64) -> Entered;
        fn enter_sliding(&mut self, number: u64) -> Entered;
        fn enter_range(&mut self, range: Range<u64>) -> bool;
        fn raise_floor(&mut self, floor: u64);
    }
    for[M] impl Window<M> where [M: Memory] {
        fn new() -> Self;
        fn sent(&mut self, number: u64, now: Millis);
        fn is_in_flight(&self, number: u64) -> bool;
        fn is_backed_off(&self) -> bool;
        fn handle_ack(&mut self, ack: &Ack<'_>, now: Millis);
        fn handle_timeout(&mut self, now: Millis);
        fn permit(&mut self, now: Millis) -> Permit;
        fn deadline(&self) -> Option<Millis>;
    }
}

/// The iterator does not borrow the acknowledgement.
fn ranges<'a>(ack: &Ack<'a>) -> impl Iterator<Item = Range<u64>> + use<'a> {
    Ack::ranges(ack)
}

#[cfg(feature = "defmt")]
mod with_defmt {
    use defmt::Format;
    use emberwire_core::delivery::{Ack, Entered, Permit};

    implements! {
        for['a] impl Ack<'a>: [Format];
        impl Entered: [Format];
        impl Permit: [Format];
    }
}
