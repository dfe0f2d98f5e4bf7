//! The sample CSV: one device at one time per row.
//!
//! The columns are `time`, `device`, one per metric, and optionally `node`. [`Writer`] writes one
//! plain form. [`Reader`] also takes what spreadsheets and people make of it, and refuses what
//! could be read in two ways.
//!
//! ```
//! use emberwire_schema::csv::{Options, Reader};
//!
//! let file = "Time;Device;Power (W)\r\n2026-06-08 22:40:52Z;0000:00:02.0;7,25\r\n";
//! for record in Reader::new(file.as_bytes(), Options::default())? {
//!     assert_eq!(record?.body.device(), "0000:00:02.0");
//! }
//! # Ok::<(), emberwire_schema::csv::Error>(())
//! ```

mod header;
mod lines;
mod note;
mod number;
mod reader;
mod writer;

use std::sync::Arc;

pub use note::Note;
pub use reader::Reader;
pub use writer::Writer;

use crate::time;

/// The node of rows that name none. A file that has no other is written without a `node` column.
pub const UNNAMED_NODE: &str = "unnamed";

/// The most metrics in one file.
const MAX_COLUMNS: usize = 1024;

/// Defaults for what a file does not state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The node of rows that name none.
    pub node: Arc<str>,
    /// The zone and date order of its times.
    pub times: time::Conventions,
}

impl Default for Options {
    fn default() -> Self {
        Self { node: UNNAMED_NODE.into(), times: time::Conventions::default() }
    }
}

/// Why a file cannot be read as samples. Lines count from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file has no text.
    #[error("the file is empty")]
    Empty,
    /// The file is not text in an encoding that is read.
    #[error("the file is {0}: save it as CSV in UTF-8")]
    Encoding(&'static str),
    /// No line near the top names the columns.
    #[error("found no header: a sample CSV starts with a line such as `time,device,power_w`")]
    NoHeader,
    /// A line is wrong as a whole.
    #[error("line {line}: {cause}")]
    Line {
        /// The number of the line.
        line: u64,
        /// What is wrong.
        cause: String,
    },
    /// A cell is wrong, or could mean two things.
    #[error("line {line}, column {column}: {text:?} {cause}")]
    Cell {
        /// The number of the line.
        line: u64,
        /// The column's name.
        column: String,
        /// What the cell holds.
        text: String,
        /// What is wrong.
        cause: String,
    },
}

impl Error {
    /// Whether a date could be read in two ways, which [`time::Conventions::date_order`] settles.
    pub fn needs_date_order(&self) -> bool {
        matches!(self, Self::Cell { cause, .. } if *cause == time::Error::DateOrder.to_string())
    }
}

/// Whether a spreadsheet would run this text, once any apostrophes before it are gone.
fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches(['\'', ' ']).starts_with(['=', '+', '-', '@'])
}
