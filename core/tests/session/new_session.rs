//! A device or a compile log that outlives its sender.

use emberwire_core::{
    Config, Device, Error, Metric, Millis, Origin, Schema, Sender, SessionId, Value,
};

use crate::link::{Link, decode};

const NOW: Millis = Millis(0);

fn sender(session: u64, batch: u16) -> Sender {
    Sender::new(&Config::new(Origin::new("box", SessionId(session))).batch(batch)).unwrap()
}

fn device() -> Device<Schema<'static>, 1> {
    Device::new(Schema { address: "a", metrics: &[Metric::POWER] })
}

/// Sends 25 samples from each of two devices, and closes the session.
fn run(mut sender: Sender, mut devices: [&mut Device<Schema<'_>, 1>; 2]) -> Link {
    let mut link = Link::default();
    for step in 0..25 {
        for device in &mut devices {
            sender.sample(device, Millis(step), &[Value::Scaled(step * 7)], &mut link).unwrap();
        }
    }
    for device in devices {
        sender.retire(device, NOW, &mut link).unwrap();
    }
    sender.close(NOW, &mut link).unwrap();
    link
}

#[test]
fn a_device_sends_in_a_new_session_what_a_new_device_would() {
    let mut old = device();
    run(sender(1, 1), [&mut old, &mut device()]);
    let link = run(sender(2, 10), [&mut device(), &mut old]);
    assert_eq!(link.0, run(sender(2, 10), [&mut device(), &mut device()]).0);
    let received = decode(&link.0);
    assert_eq!((received.samples.len(), received.missing), (50, 0));
}

#[test]
fn every_call_reports_waiting_samples_once_and_does_its_own_work() {
    type Call = fn(&mut Sender, &mut Device<Schema<'static>, 1>, &mut Link) -> Result<(), Error>;
    let calls: [(Call, usize); 4] = [
        (|sender, device, _| sender.attach(device), 0),
        (|sender, device, link| sender.flush(device, NOW, link), 0),
        (|sender, device, link| sender.retire(device, NOW, link), 0),
        (|sender, device, link| sender.sample(device, NOW, &[2.into()], link), 2),
    ];
    for (call, samples) in calls {
        let (mut old, mut device) = (sender(1, 10), device());
        for _ in 0..3 {
            old.sample(&mut device, NOW, &[1.into()], &mut Link::default()).unwrap();
        }
        let (mut new, mut link) = (sender(2, 1), Link::default());
        assert_eq!(call(&mut new, &mut device, &mut link), Err(Error::Abandoned { records: 3 }));
        assert_eq!(device.deadline(), None);
        assert_eq!(call(&mut new, &mut device, &mut link), Ok(()));
        new.close(NOW, &mut link).unwrap();
        let received = decode(&link.0);
        assert_eq!((received.samples, received.missing), (vec![(NOW, vec![2.into()]); samples], 0));
    }
}

#[cfg(feature = "parity")]
mod compile_log {
    use emberwire_core::CompileLog;

    use super::*;

    type Log = CompileLog<256, 4>;

    fn log() -> Log {
        let mut log = Log::new();
        log.set_parity(25).unwrap();
        log
    }

    fn add(sender: &mut Sender, log: &mut Log, link: &mut Link, passes: u64) -> Result<(), Error> {
        sender.compilation(log, NOW, None, link, |entry| {
            (0..passes).for_each(|at| entry.pass(1, "dce", at * at * 977))
        })
    }

    #[test]
    fn a_log_reports_waiting_entries_and_then_sends_what_a_new_log_would() {
        // The old session has sent a fragment, and holds a block and unsent parity.
        let (mut old, mut link) = (log(), Link::default());
        add(&mut sender(1, 1), &mut old, &mut link, 150).unwrap();
        assert!(link.0.len() > 1);

        let run = |log: &mut Log| {
            let (mut sender, mut link) = (sender(2, 1), Link::default());
            let result = add(&mut sender, log, &mut link, 3);
            sender.flush_log(log, NOW, &mut link).unwrap();
            (result, link.0)
        };
        let (result, frames) = run(&mut old);
        assert_eq!(result, Err(Error::Abandoned { records: 1 }));
        assert_eq!(decode(&frames).entries.len(), 1);
        assert_eq!(run(&mut log()), (Ok(()), frames));
    }

    #[test]
    fn a_flush_sends_nothing_of_another_session() {
        let (mut log, mut link) = (log(), Link::default());
        add(&mut sender(1, 1), &mut log, &mut Link::default(), 3).unwrap();
        let result = sender(2, 1).flush_log(&mut log, NOW, &mut link);
        assert_eq!(
            (result, log.deadline(), link.0.len()),
            (Err(Error::Abandoned { records: 1 }), None, 0)
        );
    }

    #[test]
    fn flushed_logs_can_take_turns_in_one_session() {
        let (mut sender, mut link, mut logs) = (sender(1, 1), Link::default(), [log(), log()]);
        for turn in 0..4 {
            add(&mut sender, &mut logs[turn % 2], &mut link, 3).unwrap();
            sender.flush_log(&mut logs[turn % 2], NOW, &mut link).unwrap();
        }
        sender.close(NOW, &mut link).unwrap();
        let received = decode(&link.0);
        assert_eq!((received.entries.len(), received.missing), (4, 0));
    }
}
