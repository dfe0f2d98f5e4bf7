//! Plain-text tables whose cells may hold a node's text.

use std::fmt;

use emberwire_schema::text::printable;
use unicode_width::UnicodeWidthStr;

/// Widest that padding makes a column. A longer cell pushes the rest of its own row aside.
const MAX_WIDTH: usize = 56;

pub(crate) struct Table {
    right_aligned: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A title that starts with `>` gets a column that is aligned right.
    pub fn new<'a>(titles: impl IntoIterator<Item = &'a str>) -> Self {
        let column = |title: &str| (title.starts_with('>'), title.trim_start_matches('>').into());
        let (right_aligned, titles) = titles.into_iter().map(column).unzip();
        Self { right_aligned, rows: vec![titles] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell).into()).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widest =
            |n| self.rows.iter().filter_map(|row| Some(String::as_str(row.get(n)?).width())).max();
        let widths: Vec<_> =
            (0..self.right_aligned.len()).map(|n: usize| widest(n).unwrap_or(0)).collect();
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, width), right) in row.iter().zip(&widths).zip(&self.right_aligned) {
                let padding = " ".repeat(MAX_WIDTH.min(*width).saturating_sub(cell.width()));
                line.extend(if *right { [&padding, cell, "  "] } else { [cell, &padding, "  "] });
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
