//! Records from a link, a capture or a store.

use std::path::Path;

use anyhow::{Result, bail};

use super::Next;

pub(crate) struct Frames;

impl Frames {
    pub fn open(_name: &str, _key_file: Option<&Path>, _follow: bool) -> Result<Self> {
        bail!("this build reads no frames")
    }

    pub fn next(&mut self) -> Result<Next> {
        Ok(Next::End)
    }

    pub fn is_live(&self) -> bool {
        false
    }

    pub fn progress(&self) -> Option<(u64, u64)> {
        None
    }

    pub fn damage(&self) -> Result<Option<String>> {
        Ok(None)
    }
}
