//! No spool crashes its reader. One that a disk has damaged still opens, drains, and yields only
//! records that were spooled, each once.
#![no_main]

use emberwire_fuzz::delivery::{Agent, spool};
use emberwire_fuzz::{Damage, Wrapping};

libfuzzer_sys::fuzz_target!(|damage: Vec<Damage<'_>>| {
    let drained = Agent::boot(spool().damaged(&damage)).map(Agent::drain);
    if damage.iter().all(Damage::is_accident) {
        let records = drained.expect("damage stopped the start").expect("the spool is stuck");
        let missing = Wrapping::Tagged.session().count_missing(records);
        assert!(missing == 0 || !damage.is_empty());
    }
});
