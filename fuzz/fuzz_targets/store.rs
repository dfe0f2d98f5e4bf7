//! No store crashes its reader or its collector. One that a disk has damaged still opens, and
//! yields only records that were stored, each once, also after they were all sent again.
#![no_main]

use std::sync::LazyLock;

use emberwire_fuzz::delivery::{collector, stored};
use emberwire_fuzz::{Damage, Folder, Wrapping};
use emberwire_io::{Error, Now};

static STORES: LazyLock<[Folder; 3]> = LazyLock::new(|| {
    Wrapping::ALL.map(|wrapping| {
        let store = Folder::default();
        collect(&store, wrapping).expect("the store is new");
        store
    })
});

fn collect(store: &Folder, wrapping: Wrapping) -> Result<(), Error> {
    let mut collector = collector(store, wrapping)?;
    for frame in &wrapping.session().frames {
        collector.handle_frame(Some(()), frame, Now::default());
    }
    assert!(collector.close(Now::default()));
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: (Wrapping, Vec<Damage<'_>>)| {
    let (wrapping, damage) = input;
    let store = STORES[wrapping as usize].damaged(&damage);
    let before = stored(&store, wrapping);
    let (opened, after) = (collect(&store, wrapping), stored(&store, wrapping));
    if damage.iter().all(Damage::is_accident) {
        opened.expect("damage stopped the start");
        let [before, after] =
            [before, after].map(|records| wrapping.session().count_missing(records));
        assert!(after <= before && (before == 0 || !damage.is_empty()));
    }
});
