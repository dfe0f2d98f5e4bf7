//! What the first release offers in `emberwire_io::store`.

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use emberwire_io::store::{Position, Reader, Tail, VERSION};
use emberwire_io::{Disk, Error, Item, Keys, Stats};
use emberwire_schema::Record;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Auto;

constants! {
    u8: VERSION;
}

implements! {
    impl Position: [Auto + Copy + Debug + Default + DeserializeOwned + Ord + Serialize];
    for[D] impl Reader<D> where [D: Auto]: [Auto];
    for[D] impl Reader<D> where [D: Disk]: [Iterator<Item = Result<Record, Error>>];
    impl Tail: [Auto];
}

methods! {
    for[D] impl Reader<D> where [D: Disk] {
        fn open(disk: D, keys: Option<Keys>) -> Result<Self, Error>;
        fn stats(&self) -> Stats;
    }
    impl Tail {
        fn open(path: &Path, keys: Option<Keys>, position: Option<Position>) -> Result<Self, Error>;
        fn poll(&mut self, timeout: Duration) -> Result<Item, Error>;
        fn position(&self) -> Position;
        fn stats(&self) -> Stats;
    }
}
