//! What the first release offers in `emberwire_schema::xla`.

use std::fmt::{Debug, Display};
use std::io;
use std::io::Read;

use emberwire_schema::UnixMillis;
use emberwire_schema::xla::{EntryReader, MAX_ENTRY_LEN, ReadError, timestamp};

use crate::Auto;

constants! {
    usize: MAX_ENTRY_LEN;
}

enums! {
    ReadError { Truncated { entry: u64, offset: u64 }, Oversized { entry: u64, offset: u64 },
        Malformed { entry: u64, offset: u64, source: prost::DecodeError }, Io(io::Error), .. };
}

implements! {
    for[R] impl EntryReader<R> where [R: Auto]: [Auto];
    for[R] impl EntryReader<R> where [R: Debug]: [Debug];
    for[R] impl EntryReader<R> where [R: Read]: [Iterator<Item = Result<Vec<u8>, ReadError>>];
    impl ReadError: [Debug + Display + From<io::Error> + Send + Sync + Unpin + std::error::Error];
}

functions! {
    fn timestamp(entry: &[u8]) -> Result<Option<UnixMillis>, prost::DecodeError>;
}

methods! {
    for[R] impl EntryReader<R> where [R: Read] {
        fn new(input: R) -> Self;
        fn get_mut(&mut self) -> &mut R;
    }
}

mod dump {
    use std::fmt::{Debug, Display};
    use std::io;
    use std::path::{Path, PathBuf};

    use emberwire_schema::pb::xla::CompilationLogEntry;
    use emberwire_schema::xla::dump::{Cause, Error, Listing, is_module, list, read};

    use crate::Auto;

    structs! {
        Error { path: PathBuf, cause: Cause, .. };
        Listing { modules: Vec<PathBuf>, unfinished: Vec<PathBuf>, folders: Vec<PathBuf>, .. };
    }

    enums! {
        Cause { Incomplete, Malformed(usize), Oversized, Io(io::Error), .. };
    }

    implements! {
        impl Cause: [Debug + Display + From<io::Error> + Send + Sync + Unpin + std::error::Error];
        impl Error: [Debug + Display + Send + Sync + Unpin + std::error::Error];
        impl Listing: [Auto + Debug + Default];
    }

    functions! {
        fn is_module(path: &Path) -> bool;
        fn list(dir: &Path) -> Result<Listing, Error>;
        fn read(path: &Path) -> Result<CompilationLogEntry, Error>;
    }
}

mod key {
    use emberwire_schema::xla::key::{DEPTH, FAILED, START_NS, THREAD};

    constants! {
        &str: DEPTH, FAILED, START_NS, THREAD;
    }
}

mod tag {
    use emberwire_schema::xla::tag::{CACHE, COMPILER, ERROR};

    constants! {
        &str: CACHE, COMPILER, ERROR;
    }
}
