//! What the first release offers in `emberwire_io::serial`.

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use emberwire_io::Error;
use emberwire_io::serial::Port;

use crate::Auto;

implements! {
    impl Port: [Auto + Debug];
}

methods! {
    impl Port {
        fn open(path: &Path, baud: u32) -> Result<Self, Error>;
        fn reopen(&mut self) -> bool;
        fn read(&mut self, buffer: &mut [u8], timeout: Duration) -> Result<usize, Error>;
        fn write(&mut self, bytes: &[u8], timeout: Duration) -> Result<usize, Error>;
        fn unsent(&self) -> usize;
    }
}
