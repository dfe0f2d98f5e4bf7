//! Serial ports that are not there when the agent starts.

use std::os::unix::fs::symlink;
use std::time::Duration;

use emberwire_e2e::{Pty, Run, SimBox, wait_until};

use super::Rig;
use super::mcu::Mcu;

const ABSENT: &str = "is not there; it will be opened when it appears";

#[test]
fn a_relay_waits_for_its_port_and_goes_on_after_a_replug() {
    let rig = Rig::new();
    let agent = rig.serial_relay("--spool spool");
    agent.wait_for_stderr(ABSENT);
    wait_until("the box's own samples", || {
        let own = rig.folder.run("decode store --key-file fleet.key --node box --kind sample");
        !own.stdout.is_empty()
    });
    let mut mcu = Mcu::new(rig.sealed(true), 0, rig.plug_in());
    mcu.sample();
    mcu.drain();
    mcu.wire = rig.plug_in();
    mcu.event();
    mcu.drain();
    assert_eq!(rig.assert_stores(agent, &mcu.records).matches(ABSENT).count(), 1);
    rig.unplug();
}

#[test]
fn an_absent_port_ends_neither_the_agent_nor_its_other_link() {
    for has_other_link in [false, true] {
        let sim = SimBox::without_level_zero();
        let (device, capture) = (sim.path("ttyUSB0"), sim.path("box.ew"));
        let mut command = sim.agent("run");
        command.args(["--interval", "20ms", "--batch", "1", "--to"]);
        command.arg(format!("serial://{}", device.display()));
        let agent = command.args(has_other_link.then_some(&capture)).start();
        agent.wait_for_stderr(ABSENT);
        wait_until("frames on the other link", || {
            !has_other_link || capture.metadata().is_ok_and(|about| about.len() > 1000)
        });

        let (port, mut bytes) = (Pty::open(), Vec::new());
        symlink(port.path(), &device).unwrap();
        wait_until("samples on the port", || {
            let mut buffer = [0; 4096];
            let len = port.read(&mut buffer, Duration::from_millis(100));
            bytes.extend(&buffer[..len]);
            let mut decode = emberwire_e2e::emberwire();
            !decode
                .args(["decode", "-", "--kind", "sample"])
                .run_with_input(&bytes)
                .stdout
                .is_empty()
        });
        assert_eq!(agent.terminate().success().stderr.matches(ABSENT).count(), 1);
    }
}
