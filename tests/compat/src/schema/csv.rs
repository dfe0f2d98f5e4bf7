//! What the first release offers in `emberwire_schema::csv`.

use std::fmt::{Debug, Display};
use std::io;
use std::io::{Read, Write};
use std::sync::Arc;

use emberwire_schema::Record;
use emberwire_schema::csv::{Error, Options, Reader, UNNAMED_NODE, Writer};
use emberwire_schema::time::Conventions;

use crate::Auto;

constants! {
    &str: UNNAMED_NODE;
}

structs! {
    Options { node: Arc<str>, times: Conventions, .. };
}

enums! {
    Error { Io(io::Error), Empty, Encoding(&'static str), NoHeader,
        Line { line: u64, cause: String },
        Cell { line: u64, column: String, text: String, cause: String }, .. };
}

implements! {
    impl Error: [Debug + Display + From<io::Error> + Send + Sync + Unpin + std::error::Error];
    impl Options: [Auto + Clone + Debug + Default];
    for[R] impl Reader<R> where [R: Auto + Read]: [Send + Sync + Unpin];
    for[R] impl Reader<R> where [R: Read]: [Iterator<Item = Result<Record, Error>>];
    for[W] impl Writer<W> where [W: Auto]: [Auto];
    for[W] impl Writer<W> where [W: Debug]: [Debug];
}

methods! {
    for[R] impl Reader<R> where [R: Read] {
        fn new(input: R, options: Options) -> Result<Self, Error>;
        fn notes(&self) -> &[String];
        fn line(&self) -> u64;
    }
    for[W] impl Writer<W> where [W: Write] {
        fn new(out: W) -> Self;
        fn declare(&mut self, record: &Record) -> io::Result<()>;
        fn write(&mut self, record: &Record) -> io::Result<()>;
        fn headers(&self) -> u64;
        fn flush(&mut self) -> io::Result<()>;
        fn finish(self) -> io::Result<W>;
    }
}
