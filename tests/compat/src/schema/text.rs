//! What the first release offers in `emberwire_schema::text`.

use std::borrow::Cow;

use emberwire_schema::text::{is_active, printable};

functions! {
    fn is_active(c: char) -> bool;
    fn printable(text: &str) -> Cow<'_, str>;
}
