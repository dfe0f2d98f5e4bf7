//! Several links at once, and links that change under the collector.

use std::fs;
use std::net::UdpSocket;
use std::os::unix::fs::symlink;
use std::time::Duration;

use emberwire_e2e::{NullModem, Pty, Run, wait_until};

use super::{LOOPBACK, collect, decoded, folder, listening, replay, sent, spooling};

#[test]
fn udp_on_both_families_and_serial_lines_feed_one_store_at_once() {
    let (folder, two_way, one_way) = (folder(), NullModem::open(), NullModem::open());
    let links = format!("{LOOPBACK} udp://[::1]:0 {}&ack=1 {}", two_way.a.url(), one_way.a.url());
    let (collector, v4) = collect(&folder, &links);
    let v6 = listening(&collector, 1);
    let agents = [
        spooling(&folder, "v4", &format!("--to {v4}")).start(),
        spooling(&folder, "v6", &format!("--to {v6}")).start(),
        spooling(&folder, "both", &format!("--to {v4} --to {v6}")).start(),
        spooling(&folder, "cable", &format!("--to {}&ack=1", two_way.b.url())).start(),
        replay(&folder, "radio", &format!("--to {}", one_way.b.url())).start(),
    ];
    for agent in agents {
        agent.wait().success();
    }
    wait_until("the one-way link", || decoded(&folder, "store --node radio") == sent());
    collector.terminate().success();
    for node in ["v4", "v6", "both", "cable"] {
        assert_eq!(decoded(&folder, &format!("store --node {node}")), sent(), "{node}");
    }
}

#[test]
fn boot_text_is_shown_and_costs_no_frame_and_a_one_way_line_gets_no_answer() {
    let (folder, port) = (folder(), Pty::open());
    folder.run("encode rows.csv -o rows.ew --batch 5").success();
    let (collector, _) = collect(&folder, &port.url());
    port.write(b"U-Boot 2026.01\r\n");
    collector.wait_for_stderr("| U-Boot 2026.01");
    for frame in folder.read("rows.ew").split_inclusive(|&byte| byte == 0) {
        port.write(&[b"[ 1.0] eth0: link up\r\n", frame].concat());
    }
    wait_until("every row", || decoded(&folder, "store") == sent());
    collector.terminate().success();
    assert_eq!(port.read(&mut [0], Duration::ZERO), 0);
}

/// In hundredths of a second.
fn cpu_time(pid: u32) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

#[test]
fn an_unplugged_port_is_reopened_without_spinning_while_other_links_go_on() {
    let (folder, port) = (folder(), Pty::open());
    let device = folder.path("ttyUSB0");
    symlink(port.path(), &device).unwrap();
    let (collector, udp) = collect(&folder, &format!("{LOOPBACK} serial://{}", device.display()));
    // The link goes first: another test may get this pty's number next.
    fs::remove_file(&device).unwrap();
    drop(port);
    collector.wait_for_stderr("it will be reopened");

    let before = cpu_time(collector.id());
    for node in ["a", "b"] {
        spooling(&folder, node, &format!("--to {udp}")).run().success();
    }
    let used = cpu_time(collector.id()) - before;
    assert!(used < 25, "{used} hundredths of a second");

    let port = Pty::open();
    symlink(port.path(), &device).unwrap();
    collector.wait_for_stderr("ttyUSB0 is back");
    replay(&folder, "serial", "--to rows.ew").run().success();
    port.write(&folder.read("rows.ew"));
    wait_until("every row", || decoded(&folder, "store --node serial") == sent());
    assert_eq!(collector.terminate().success().stderr.matches("will be reopened").count(), 1);
}

#[test]
fn acknowledgements_follow_a_session_through_nat_rebindings() {
    let folder = folder();
    let (_collector, link) = collect(&folder, LOOPBACK);
    let bind = || {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        socket
    };
    let (inside, outside) = (bind(), [bind(), bind(), bind()]);
    let to = format!("--to udp://{}", inside.local_addr().unwrap());
    let mut agent = spooling(&folder, "box", &to).start();

    // Only the last mapping lets anything back in.
    let (mut buffer, mut forwarded, mut home) = ([0; 1400], 0, None);
    wait_until("the agent to be acknowledged", || {
        while let Ok((len, from)) = inside.recv_from(&mut buffer) {
            let mapping = &outside[(forwarded / 20).min(2)];
            mapping.send_to(&buffer[..len], link.trim_start_matches("udp://")).unwrap();
            (forwarded, home) = (forwarded + 1, Some(from));
        }
        while let Ok(len) = outside[2].recv(&mut buffer) {
            inside.send_to(&buffer[..len], home.unwrap()).unwrap();
        }
        !agent.is_running()
    });
    agent.wait().success();
    assert_eq!(decoded(&folder, "store --strict"), sent());
}

#[test]
fn a_port_that_is_absent_at_the_start_is_opened_when_it_appears() {
    let folder = folder();
    let device = folder.path("ttyUSB0");
    let (collector, udp) = collect(&folder, &format!("{LOOPBACK} serial://{}", device.display()));
    spooling(&folder, "udp", &format!("--to {udp}")).run().success();

    let port = Pty::open();
    symlink(port.path(), &device).unwrap();
    collector.wait_for_stderr("ttyUSB0 is back");
    replay(&folder, "serial", "--to rows.ew").run().success();
    port.write(&folder.read("rows.ew"));
    wait_until("every row", || decoded(&folder, "store --node serial") == sent());
    assert_eq!(collector.terminate().success().stderr.matches("is not there").count(), 1);

    let file = folder.path("rows.csv");
    let args = format!("collect serial://{} --store store", file.display());
    folder.run(&args).failure(1, "this is not a serial port");
}

#[test]
fn an_acknowledgement_leaves_from_the_address_that_the_frame_reached() {
    let folder = folder();
    folder.run("keygen -o fleet.key").success();
    let (_collector, link) = collect(&folder, "udp://0.0.0.0:0 --key-file fleet.key");
    let target = link.replace("udp://0.0.0.0", "127.0.0.2");
    // A connected socket takes answers only from the address that it sends to, as a NAT does.
    let [inside, outside] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    outside.connect(target).unwrap();
    [&inside, &outside].iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    let args = format!("--to udp://{} --key-file fleet.key", inside.local_addr().unwrap());
    let mut agent = spooling(&folder, "box", &args).start();

    let (mut buffer, mut home, mut answers) = ([0; 1400], None, 0);
    wait_until("the agent to be acknowledged", || {
        while let Ok((len, from)) = inside.recv_from(&mut buffer) {
            outside.send(&buffer[..len]).unwrap();
            home = Some(from);
        }
        while let Ok(len) = outside.recv(&mut buffer) {
            inside.send_to(&buffer[..len], home.unwrap()).unwrap();
            answers += 1;
        }
        !agent.is_running()
    });
    agent.wait().success();
    assert!(answers > 0);
}
