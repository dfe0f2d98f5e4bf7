//! Whatever a ledger has seen, its acknowledgement names only frames that arrived or were given up,
//! and a changed one is refused. No acknowledgements behind a valid check crash or stall a sender.
#![no_main]

use std::collections::BTreeSet;

use arbitrary::Arbitrary;
use emberwire_core::delivery::{Entered, Ledger};
use emberwire_fuzz::delivery::{Agent, spool};
use emberwire_fuzz::{ORIGIN, Splice, Wrapping, forge, rewrite};
use emberwire_io::{Heap, Now};

#[derive(Arbitrary, Debug)]
enum Input<'a> {
    Collector(Arrivals<'a>),
    Sender(Vec<Reply<'a>>),
}

/// An acknowledgement that no collector wrote, and the pause before it.
#[derive(Arbitrary, Debug)]
struct Reply<'a> {
    millis: u16,
    boot: u8,
    counter: u8,
    ranges: &'a [u8],
}

#[derive(Arbitrary, Debug)]
struct Arrivals<'a> {
    wrapping: Wrapping,
    base: u64,
    room: u8,
    change: Splice<'a>,
    steps: Vec<Step>,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Frames { first: u16, stride: u8, count: u8 },
    Floor(u16),
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| match input {
    Input::Collector(arrivals) => acknowledge(&arrivals),
    Input::Sender(replies) => mislead(&replies),
});

fn mislead(replies: &[Reply<'_>]) {
    let mut agent = Agent::boot(spool().damaged(&[])).expect("the spool is sound");
    let bodies = &Wrapping::Tagged.session().bodies;
    // An event's frame has the tag and the salt of the session's acknowledgements.
    agent.now.0 = 7;
    agent.write(&bodies[7]);
    let frames = agent.transmit(1000);
    let event = frames.iter().find(|frame| frame[8] == 0x03).expect("live data goes first");
    for &Reply { millis, boot, counter, ranges } in replies.iter().take(16) {
        let floor = [0x80 | counter, 0x80, 0x80, 0x80, (boot % 4 + 1) << 4];
        let ack = rewrite(event, |bytes| *bytes = [&[0x0A], &event[4..8], &floor, ranges].concat());
        agent.transmit(millis.into());
        assert!(agent.uplink.handle_reply(0, &ack, agent.now));
    }
    agent.drain().expect("the spool is stuck");
}

fn acknowledge(input: &Arrivals<'_>) {
    let number = |offset: u64| input.base.saturating_add(offset).min(u64::MAX - 1);
    let (mut ledger, mut arrived, mut floor) = (Ledger::<Heap>::new(), BTreeSet::new(), 0);
    for step in input.steps.iter().take(32) {
        match *step {
            Step::Frames { first, stride, count } => {
                for n in (0..count.into()).map(|n: u64| u64::from(first) + n * u64::from(stride)) {
                    let is_old = number(n) < floor || arrived.contains(&number(n));
                    let entered = ledger.enter(number(n));
                    assert_eq!(entered == Entered::Duplicate, is_old);
                    arrived.extend((entered == Entered::New).then_some(number(n)));
                }
            }
            Step::Floor(offset) => {
                floor = floor.max(number(offset.into()));
                ledger.raise_floor(floor);
            }
        }
    }

    let mut receiver = input.wrapping.receiver();
    receiver.handle_frame(&input.wrapping.session().frames[0], Now::default());
    let mut buffer = vec![0; input.room.into()];
    let decoder = receiver.decoder(&ORIGIN);
    let Some(frame) = decoder.and_then(|decoder| decoder.write_ack(&ORIGIN, &ledger, &mut buffer))
    else {
        return assert!(input.room < 32 || input.wrapping == Wrapping::Bare);
    };
    let mut encoder = input.wrapping.encoder(1, 0, 256);
    let sender = encoder.sender();
    for range in sender.read_ack(frame).expect("a genuine acknowledgement").ranges() {
        let above = range.start.max(floor)..range.end.max(floor);
        assert_eq!(arrived.range(above.clone()).count() as u64, above.end - above.start);
    }

    let mut changed = frame.to_vec();
    // A fuzzer that watches comparisons can work out a CRC, which only claims to catch accidents.
    match input.wrapping {
        Wrapping::Sealed => input.change.apply(&mut changed),
        _ => changed[(input.base >> 8) as usize % frame.len()] ^= input.base as u8,
    }
    assert_eq!(sender.read_ack(&changed).is_some(), changed == frame);
    if let Some(ack) = sender.read_ack(&forge(frame, [&input.change])) {
        assert!(input.wrapping != Wrapping::Sealed || forge(frame, [&input.change]) == frame);
        assert!(ack.ranges().flat_map(|range| [range.start, range.end]).is_sorted());
    }
}
