//! What the first release offers in `emberwire_core::receive`.

use std::fmt::Debug;

use emberwire_core::memory::{Inline, Memory};
use emberwire_core::receive::{
    Arrival, Decoder, Fate, Gap, Handler, Missing, Options, Rejection, Trust,
};
use emberwire_core::record::Record;
use emberwire_core::{Catalog, Description, Millis, Origin, Role, Value};

use crate::{Auto, Complete, Minimal, any};

constants! {
    Trust<'static>: Trust::UNSEALED;
}

structs! {
    Arrival['a] { bytes: &'a [u8], counter: Option<u32>, role: Role, sealed: bool,
        new_context: bool, was_held: bool, .. };
    Gap['a] { missing: Missing<'a>, records: u32, after: Option<Millis>, before: Millis, .. };
    Options { await_backlog: bool, compilations: bool, .. };
}

enums! {
    Fate { Verified = 0, Held = 1, Rejected = 2 };
    Missing['a] { Samples(Option<Description<'a>>), Records, Compilations, .. };
    Rejection['a] { Unverified, Malformed, Unknown, Duplicate, NewerVersion(u8), Unsealed,
        NoKey(&'a str), WrongKey(&'a str), .. };
}

implements! {
    for['a] impl Arrival<'a>: [Auto + Copy + Debug];
    impl Decoder<Inline<8, 256, 256>>: [Auto];
    impl Fate: [Auto + Copy + Debug + Eq];
    for['a] impl Gap<'a>: [Auto + Copy + Debug + Eq];
    for['a] impl Missing<'a>: [Auto + Copy + Debug + Eq];
    impl Options: [Auto + Copy + Debug + Default];
    for['a] impl Rejection<'a>: [Auto + Copy + Debug + Eq];
    for['a] impl Trust<'a>: [Copy];
}

methods! {
    for[M] impl Decoder<M> where [M: Memory] {
        fn new(options: Options) -> Self;
        fn handle_frame(&mut self, frame: &[u8], now: Millis, trust: Trust<'_>,
            handler: &mut impl Handler) -> Fate;
        fn verifies(&self, frame: &[u8], trust: Trust<'_>) -> bool;
        fn handle_timeout(&mut self, now: Millis, handler: &mut impl Handler);
        fn finish(&mut self, handler: &mut impl Handler);
        fn sessions(&self) -> impl Iterator<Item = Origin<'_>>;
        fn end(&mut self, origin: &Origin<'_>, handler: &mut impl Handler);
        fn holds_keyframe(&self, origin: &Origin<'_>, epoch: u32) -> bool;
        fn held_bytes(&self) -> usize;
        fn drop_oldest_held(&mut self, handler: &mut impl Handler) -> bool;
    }
    for['a] impl Trust<'a> {
        fn or_unsealed(self) -> Self;
    }
}

impl Handler for Minimal {}

impl Handler for Complete {
    fn admit(&mut self, _: &Origin<'_>, _: &Arrival<'_>) -> bool {
        any()
    }
    fn catalog(&mut self, _: &Catalog<'_>) {
        any()
    }
    fn sample(&mut self, _: &Origin<'_>, _: Description<'_>, _: Millis, _: &[Value]) {
        any()
    }
    fn record(&mut self, _: &Origin<'_>, _: Millis, _: &Record<'_>) {
        any()
    }
    fn compilation(&mut self, _: &Origin<'_>, _: Option<Millis>, _: &[u8]) {
        any()
    }
    fn gap(&mut self, _: &Origin<'_>, _: &Gap<'_>) {
        any()
    }
    fn recovered(&mut self, _: &Origin<'_>, _: u32) {
        any()
    }
    fn ended(&mut self, _: &Origin<'_>, _: Millis, _: bool) {
        any()
    }
    fn rejected(&mut self, _: Rejection<'_>) {
        any()
    }
}

const _: Option<&dyn Handler> = None;

#[cfg(feature = "ack")]
mod with_ack {
    use emberwire_core::Origin;
    use emberwire_core::delivery::Ledger;
    use emberwire_core::memory::Memory;
    use emberwire_core::receive::Decoder;

    methods! {
        for[M] impl Decoder<M> where [M: Memory] {
            fn write_ack['b](&self, origin: &Origin<'_>, ledger: &Ledger<impl Memory>,
                buffer: &'b mut [u8]) -> Option<&'b [u8]>;
        }
    }
}

#[cfg(feature = "defmt")]
mod with_defmt {
    use defmt::Format;
    use emberwire_core::receive::{Arrival, Fate, Options, Rejection};

    implements! {
        for['a] impl Arrival<'a>: [Format];
        impl Fate: [Format];
        impl Options: [Format];
        for['a] impl Rejection<'a>: [Format];
    }
}

#[cfg(feature = "seal")]
mod with_seal {
    use emberwire_core::NodeKey;
    use emberwire_core::receive::{Keyring, Trust};

    use crate::{Minimal, any};

    implements! {
        for['a] impl Trust<'a>: [Unpin];
    }

    methods! {
        for['a] impl Trust<'a> {
            fn sealed(keys: &'a dyn Keyring) -> Self;
        }
    }

    impl Keyring for Minimal {
        fn key(&self, _: &str, _: usize) -> Option<NodeKey> {
            any()
        }
    }

    const _: Option<&dyn Keyring> = None;
}
