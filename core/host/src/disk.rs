//! The few file operations that spools and stores need, so that a simulator can cut their power.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// One directory of append-only files. Until it is synced, what was appended may be lost or torn.
pub trait Disk {
    /// The names and sizes of the files, in order of their names.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;

    /// Up to `len` bytes of a file from `offset`: fewer only at its end.
    fn read(&self, name: &str, offset: u64, len: usize) -> io::Result<Vec<u8>>;

    /// Appends to a file, which is created if need be. After an error, any part may have been.
    fn append(&mut self, name: &str, bytes: &[u8]) -> io::Result<()>;

    /// Makes a file and its name survive a power cut.
    fn sync(&mut self, name: &str) -> io::Result<()>;

    /// Replaces or creates a file, whole or not at all, and syncs it.
    fn replace(&mut self, name: &str, bytes: &[u8]) -> io::Result<()>;

    /// Removes a file. A power cut may bring it back.
    fn remove(&mut self, name: &str) -> io::Result<()>;
}

/// A [`Disk`] that is a real directory.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    /// Holds the lock, if there is one.
    handle: File,
    /// The file that was appended to last, and whether its name has been synced.
    current: Option<(String, File, bool)>,
}

impl Directory {
    /// Opens a directory for reading, beside any writer.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.into(), handle: File::open(path)?, current: None })
    }

    /// Creates a directory if need be, and locks it against other writers.
    pub fn claim(path: &Path) -> io::Result<Self> {
        if !path.is_dir() {
            fs::create_dir_all(path)?;
            let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
            File::open(parent.unwrap_or(Path::new(".")))?.sync_all()?;
        }
        let directory = Self::open(path)?;
        match directory.handle.try_lock() {
            Ok(()) => Ok(directory),
            Err(TryLockError::WouldBlock) => {
                Err(io::Error::new(ErrorKind::ResourceBusy, "another process is writing to it"))
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn writer(&mut self, name: &str) -> io::Result<&mut (String, File, bool)> {
        match self.current.take() {
            Some(current) if current.0 == name => Ok(self.current.insert(current)),
            _ => {
                let file = File::options().append(true).create(true).open(self.path.join(name))?;
                Ok(self.current.insert((name.into(), file, false)))
            }
        }
    }
}

impl Disk for Directory {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            let about = match entry.metadata() {
                // A file can be evicted between the listing and this look at it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                about => about?,
            };
            if let Ok(name) = entry.file_name().into_string() {
                files.extend(about.is_file().then_some((name, about.len())));
            }
        }
        files.sort();
        Ok(files)
    }

    fn read(&self, name: &str, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut file = File::open(self.path.join(name))?;
        let left = file.metadata()?.len().saturating_sub(offset).min(len as u64);
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::with_capacity(left as usize);
        file.take(left).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn append(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.writer(name)?.1.write_all(bytes)
    }

    fn sync(&mut self, name: &str) -> io::Result<()> {
        let (_, file, named) = self.writer(name)?;
        file.sync_data()?;
        if !*named {
            self.handle.sync_all()?;
            self.writer(name)?.2 = true;
        }
        Ok(())
    }

    fn replace(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let draft = self.path.join(format!("{name}.new"));
        let mut file = File::create(&draft)?;
        file.write_all(bytes)
            .and_then(|()| file.sync_all())
            .and_then(|()| fs::rename(&draft, self.path.join(name)))
            .inspect_err(|_| _ = fs::remove_file(&draft))?;
        self.current.take_if(|(current, ..)| current == name);
        self.handle.sync_all()
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.current.take_if(|(current, ..)| current == name);
        fs::remove_file(self.path.join(name))
    }
}
