//! Frames that are sent again, or under another's name.

use emberwire_e2e::{Run, Signal, agent, wait_until};

use super::mcu::Firmware;
use super::{Rig, kill, records};
use crate::host::samples_csv;

const UNSEALED: Firmware = Firmware { key: None, is_spooled: false };

#[test]
fn old_frames_are_not_stored_again_after_a_restart() {
    for (args, is_spooled, signal) in [
        ("--spool spool", false, Signal::KILL),
        ("--spool spool", false, Signal::TERM),
        ("--spool spool", true, Signal::KILL),
        // The ledger is then in the state directory.
        ("", false, Signal::KILL),
    ] {
        let rig = Rig::new();
        let (mut agent, mut mcu) = (rig.udp_relay(args), rig.mcu(rig.sealed(is_spooled), 0));
        for _ in 0..2 {
            (0..10).for_each(|_| mcu.sample());
            mcu.event();
            mcu.compile();
            mcu.close();
            mcu.reset();
        }
        wait_until("the records", || records(&rig.stored()).len() == mcu.records.len());
        agent.signal(signal);
        agent.wait();

        let agent = rig.udp_relay(args);
        mcu.replay();
        mcu.sample();
        rig.assert_stores(agent, &mcu.records);
        assert_eq!(rig.losses(), [""; 0]);
    }
}

#[test]
fn a_session_without_a_spool_goes_on_after_a_restart_and_only_a_real_gap_is_reported() {
    for is_sent_meanwhile in [false, true] {
        let rig = Rig::new();
        let (agent, mut mcu) = (rig.udp_relay("--spool spool"), rig.mcu(rig.sealed(false), 0));
        (0..10).for_each(|_| mcu.sample());
        rig.assert_stores(agent, &mcu.records);
        if is_sent_meanwhile {
            mcu.sample();
            mcu.records.pop();
        }
        let agent = rig.udp_relay("--spool spool");
        // The catalog and the keyframe are repeated within these.
        (0..70).for_each(|_| mcu.sample());
        rig.assert_stores(agent, &mcu.records);
        assert_eq!(rig.losses(), ["CAUSE_LINK 0"][..is_sent_meanwhile.into()]);
    }
}

#[test]
fn a_sealed_capture_is_relayed_once_however_often_the_relay_starts() {
    let rig = Rig::new();
    rig.folder.write("rows.csv", samples_csv(300));
    rig.folder.run("encode rows.csv -o mcu.ew --node mcu --key-file mcu").success();
    let agent = rig.agent("--spool spool --relay mcu.ew");
    wait_until("the rows", || records(&rig.stored()).len() == 300);
    agent.terminate().success();
    let agent = rig.agent("--spool spool --relay mcu.ew");
    agent.wait_for_stderr("relayed before");
    agent.terminate().success();
    assert_eq!((records(&rig.stored()).len(), rig.losses()), (300, vec![]));
}

#[test]
fn unsealed_frames_pass_only_until_their_node_has_sent_sealed_ones() {
    let rig = Rig::new();
    let agent = rig.udp_relay("--spool spool");
    let (mut unsealed, mut sealed) = (rig.mcu(UNSEALED, 0), rig.mcu(rig.sealed(true), 0));
    unsealed.event();
    sealed.sample();
    sealed.drain();
    unsealed.sample();
    agent.wait_for_stderr("has sent sealed frames");
    kill(agent);

    let agent = rig.udp_relay("--spool spool");
    unsealed.reset();
    unsealed.compile();
    agent.wait_for_stderr("has sent sealed frames");
    sealed.event();
    sealed.drain();
    rig.assert_stores(agent, &[&sealed.records[..], &unsealed.records[..1]].concat());
}

#[test]
fn a_relay_can_refuse_every_unsealed_frame() {
    let rig = Rig::new();
    let relay = rig.udp_relay("--relay-unsealed refuse");
    rig.mcu(UNSEALED, 5).event();
    relay.wait_for_stderr("not sealed are dropped");
    let mut sealed = rig.mcu(rig.sealed(false), 0);
    sealed.sample();
    rig.assert_stores(relay, &sealed.records);

    let args = "run --to box.ew --relay mcu.ew --relay-unsealed refuse".split(' ');
    agent().current_dir(rig.folder.path("")).args(args).run().failure(2, "needs a key file");
}

#[test]
fn a_sender_without_a_spool_is_relayed_although_its_ledger_cannot_be_saved() {
    let rig = Rig::new();
    let (agent, mut mcu) = (rig.udp_relay("--spool spool"), rig.mcu(rig.sealed(false), 0));
    mcu.sample();
    wait_until("the sample", || records(&rig.stored()).len() == 1);
    let index = rig.break_spool();
    mcu.event();
    agent.wait_for_stderr("cannot write to the spool");
    wait_until("both records", || records(&rig.stored()).len() == 2);
    std::fs::remove_dir(index).unwrap();
    rig.assert_stores(agent, &mcu.records);
}
