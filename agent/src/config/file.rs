//! Deals the keys of the configuration file out to the types of settings.
//!
//! The file is one flat table. Serde's `flatten` could split it, but it forgets where each value
//! stood and cannot refuse unknown keys, and an error here must name its line.

use std::ops::Range;

use anyhow::{Result, anyhow};
use emberwire_schema::text::printable;
use serde::de::{self, Deserialize, Visitor};
use toml::Spanned;
use toml::de::DeTable;

/// An error quotes at most this much of its line.
const MAX_QUOTED_CHARS: usize = 200;

/// A parsed file, from which each type of settings takes its own keys.
pub struct ConfigFile<'text> {
    text: &'text str,
    /// The keys that no type has taken yet.
    remaining: Spanned<DeTable<'text>>,
    /// Every key that a type has asked for.
    known_keys: Vec<&'static str>,
}

impl<'text> ConfigFile<'text> {
    /// Checks the TOML syntax.
    pub fn parse(text: &'text str) -> Result<Self> {
        let remaining = DeTable::parse(text).map_err(|e| at_line(text, e.span(), e.message()))?;
        Ok(Self { text, remaining, known_keys: Vec::new() })
    }

    /// Takes the keys that are fields of the struct `T` out of the file.
    pub fn take<T: Deserialize<'text>>(&mut self) -> Result<T> {
        T::deserialize(&mut *self).map_err(|e| at_line(self.text, e.span(), e.message()))
    }

    /// Refuses the first key that no type has taken.
    pub fn finish(self) -> Result<()> {
        let Some(key) = self.remaining.get_ref().keys().min_by_key(|key| key.span().start) else {
            return Ok(());
        };
        let (name, known) = (key.get_ref(), self.known_keys.join("`, `"));
        let message = format!("unknown field `{name}`, expected one of `{known}`");
        Err(at_line(self.text, Some(key.span()), &message))
    }
}

impl<'text> de::Deserializer<'text> for &mut ConfigFile<'text> {
    type Error = toml::de::Error;

    fn deserialize_struct<V: Visitor<'text>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.known_keys.extend(fields);
        let remaining = self.remaining.get_mut();
        let taken: DeTable<'_> =
            fields.iter().filter_map(|&key| remaining.remove_entry(key)).collect();
        toml::de::Deserializer::from(Spanned::new(self.remaining.span(), taken))
            .deserialize_struct(name, fields, visitor)
    }

    fn deserialize_any<V: Visitor<'text>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("settings must be a struct with named fields"))
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'text>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// Words an error with the number and the text of the line in which `span` starts.
fn at_line(text: &str, span: Option<Range<usize>>, message: &str) -> anyhow::Error {
    let before = span.and_then(|span| text.get(..span.start)).unwrap_or_default();
    let index = before.matches('\n').count();
    let line = text.lines().nth(index).unwrap_or_default().trim();
    let is_pasted = line.contains(['\u{a0}', '‘', '’', '“', '”']);
    let hint = if is_pasted { " (it has a no-break space or curly quotes)" } else { "" };
    let quoted: String = line.chars().take(MAX_QUOTED_CHARS).collect();
    anyhow!("line {}, `{}`: {}{hint}", index + 1, printable(&quoted), printable(message))
}
