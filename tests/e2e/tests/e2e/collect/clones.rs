//! One disk image on two boxes, and stores that pass between this release and the first.

use std::process::Command;

use emberwire_e2e::{Process, Run, released};

use super::{Folder, LOOPBACK, collect, decoded, folder, listening, sent, spooling};

/// Runs the same arguments with the first release's program.
fn as_released(mut program: Command, ours: &Command) -> Command {
    program.current_dir(ours.get_current_dir().unwrap()).args(ours.get_args());
    program
}

fn released_collector(folder: &Folder, args: &str) -> (Process, String) {
    let ours = folder.command(&format!("collect {LOOPBACK} --store store {args}"));
    let collector = as_released(released::emberwire(), &ours).start();
    let link = listening(&collector, 0);
    (collector, link)
}

/// Boots an image with a key and a spool on two boxes at once.
fn clones_are_stored_and_named(program: impl Fn(Command) -> Command) {
    let folder = folder();
    folder.run("keygen -o fleet.key").success();
    let (collector, link) = collect(&folder, &format!("{LOOPBACK} --key-file fleet.key"));
    let agent = |args: &str| {
        let args = format!("--to {link} --key-file fleet.key {args}");
        program(super::replay(&folder, "box-7", &args))
    };
    // A spool's boot number is the clock's minute or one more than the last, whichever is higher.
    // Three boots put the image's number ahead of the clock, so that both boxes take the same next.
    (0..3).for_each(|_| _ = agent("--spool one --count 1").run().success());
    Command::new("cp").arg("-R").args([folder.path("one"), folder.path("other")]).run().success();
    let before = decoded(&folder, "store --key-file fleet.key");

    for agent in [agent("--spool one").start(), agent("--spool other").start()] {
        agent.wait().success();
    }
    collector.wait_for_stderr("more than one box sends as node \"box-7\"");
    collector.terminate().success();
    let mut first = [before, sent()].concat();
    first.sort();
    assert_eq!(decoded(&folder, "store --key-file fleet.key --strict --node box-7"), first);
    assert_eq!(decoded(&folder, "store --key-file fleet.key --strict --node box-7#2"), sent());
    let log = folder.run("decode store --key-file fleet.key").success().stderr;
    assert!(log.contains("its spool was cloned or restored"), "{log}");
}

#[test]
fn one_image_on_two_boxes_is_stored_whole_and_kept_apart() {
    clones_are_stored_and_named(|agent| agent);
}

#[test]
#[ignore = "needs the first release"]
fn so_is_an_image_with_the_first_releases_agent() {
    clones_are_stored_and_named(|agent| as_released(released::agent(), &agent));
}

#[test]
#[ignore = "needs the first release"]
fn a_store_is_continued_across_a_roll_back_and_an_upgrade() {
    let (folder, small) = (folder(), "--segment-size 4KiB");
    let fill = |(collector, link): (Process, String), nodes: [&str; 3]| {
        for agent in nodes.map(|node| spooling(&folder, node, &format!("--to {link}")).start()) {
            agent.wait().success();
        }
        collector.terminate().success().stderr
    };
    fill(collect(&folder, &format!("{LOOPBACK} {small}")), ["a", "b", "c"]);
    let decode = folder.command("decode store --strict --format csv --node a");
    assert_eq!(
        super::rows(&as_released(released::emberwire(), &decode).run().success().text()),
        sent()
    );

    let log =
        fill(released_collector(&folder, &format!("{small} --max-size 16KiB")), ["a", "d", "e"]);
    assert!(
        log.contains("its oldest segments are removed") && !log.contains("state file"),
        "{log}"
    );
    let log = folder.run("decode store").success().stderr;
    assert!(!log.contains("segment"), "{log}");

    let log = fill(collect(&folder, &format!("{LOOPBACK} {small}")), ["a", "f", "g"]);
    assert!(!log.contains("segment") && !log.contains("state file"), "{log}");
    assert_eq!(decoded(&folder, "store --node f"), sent());
}
