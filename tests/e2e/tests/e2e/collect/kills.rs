//! `kill -9` on either side, at any moment. `ROUNDS=100` runs more than the usual few.

use std::collections::BTreeSet;
use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use emberwire_e2e::{Process, Run, agent, free_udp_addr, wait_until};

use super::collect;
use crate::host::Folder;

const ROWS: u32 = 2000;

/// Sends the numbered rows. A frame reaches the file only after it is in the spool.
fn start_agent(folder: &Folder, link: &str, round: u32, numbers: Range<u32>) -> Process {
    let rows: String =
        numbers.map(|n| format!("{},{n}\n", 1_780_000_000_000 + u64::from(n))).collect();
    folder.write("rows.csv", format!("time,number\n{rows}"));
    let args = "run --replay rows.csv --interval 1ms --batch 7 --spool spool --key-file box.key";
    let mut agent = agent();
    agent.current_dir(folder.path("")).args(args.split(' '));
    agent.args(["--to", link, "--to", &format!("{round}.ew")]).start()
}

fn numbers(folder: &Folder, source: &str) -> Vec<u32> {
    let decoded = folder.run(&format!("decode {source} --key-file fleet.key --kind sample"));
    let number = |record: &serde_json::Value| record["sample"]["readings"][0]["value"].as_f64();
    decoded.json_lines().iter().map(|record| number(record).unwrap() as u32).collect()
}

#[test]
fn nothing_that_was_spooled_is_lost_or_repeated() {
    let rounds = std::env::var("ROUNDS").map_or(6, |rounds| rounds.parse().unwrap());
    let folder = Folder::new();
    folder.run("keygen -o fleet.key").success();
    folder.run("keygen -o box.key --from fleet.key --node box").success();
    let link = format!("udp://{}", free_udp_addr());
    let start_collector =
        || collect(&folder, &format!("{link} --key-file fleet.key --segment-size 16KiB")).0;

    let (mut collector, mut spooled) = (start_collector(), BTreeSet::new());
    for round in 0..rounds {
        let agent = start_agent(&folder, &link, round, round * ROWS..(round + 1) * ROWS);
        let capture = format!("{round}.ew");
        wait_until("some frames", || {
            folder.path(&capture).metadata().is_ok_and(|it| it.len() > 500)
        });
        // Not a wait for anything: it spreads the kills over the collector's second between syncs.
        let pause = |salt: u32| sleep(Duration::from_millis((round * salt % 700).into()));
        pause(397);
        if round % 3 > 0 {
            drop(collector);
            collector = start_collector();
        }
        pause(211);
        drop(agent);
        spooled.extend(numbers(&folder, &capture));
    }
    let end = rounds * ROWS;
    start_agent(&folder, &link, rounds, end..end + 1).wait().success();
    drop(collector);

    let stored = numbers(&folder, "store");
    let distinct = BTreeSet::from_iter(stored.iter().copied());
    assert!(spooled.len() >= 20 * rounds as usize && distinct.last() == Some(&end));
    assert_eq!(spooled.difference(&distinct).collect::<Vec<_>>(), [&0; 0], "lost");
    assert_eq!(stored.len(), distinct.len(), "repeated");
    println!("{rounds} rounds: {} samples spooled, {} stored", spooled.len(), stored.len());
}
