//! Shared libraries: reading one before it is trusted to the loader, and opening it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::mem::MaybeUninit;
use std::path::Path;
use std::ptr::{null, null_mut};

use elf::ElfStream;
use elf::abi::{EM_AARCH64, EM_ARM, EM_RISCV, EM_X86_64, ET_DYN};
use elf::endian::AnyEndian;
use libloading::os::unix::Library;

use crate::error::ModuleError;
use crate::generation::Abi;

/// Checks that a file is a whole shared library for this processor, and tells by its symbols which
/// ABI it speaks, if any.
pub(crate) fn inspect(path: &Path) -> Result<Option<Abi>, ModuleError> {
    // Asked before opening, which would block on a FIFO.
    let metadata = path.metadata()?;
    let mut magic = [0; 4];
    if !metadata.is_file() {
        return Err(ModuleError::NotALibrary);
    }
    let mut file = File::open(path)?;
    let read = file.read(&mut magic)?;
    if !b"\x7fELF".starts_with(&magic[..read]) {
        return Err(ModuleError::NotALibrary);
    }

    let length = metadata.len();
    let truncated = |_| ModuleError::Truncated { length };
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).map_err(truncated)?;
    if elf.ehdr.e_type != ET_DYN {
        return Err(ModuleError::NotALibrary);
    }
    if this_machine().is_some_and(|machine| machine != elf.ehdr.e_machine) {
        return Err(ModuleError::OtherProcessor);
    }
    if elf.segments().iter().any(|part| part.p_offset.saturating_add(part.p_filesz) > length) {
        return Err(ModuleError::Truncated { length });
    }
    let Some((symbols, names)) = elf.dynamic_symbol_table().map_err(truncated)? else {
        return Ok(None);
    };
    Ok(symbols.iter().find_map(|symbol| abi_of(names.get(symbol.st_name as usize).ok()?)))
}

fn abi_of(symbol: &str) -> Option<Abi> {
    match symbol {
        "TVMFuncCall" | "__TVMAPISetLastError" | "__tvm_dev_mblob" => Some(Abi::Classic),
        _ if symbol.starts_with("__tvm_ffi_") || symbol.starts_with("TVMFFI") => Some(Abi::Ffi),
        _ => None,
    }
}

fn this_machine() -> Option<u16> {
    match std::env::consts::ARCH {
        "x86_64" => Some(EM_X86_64),
        "aarch64" => Some(EM_AARCH64),
        "arm" => Some(EM_ARM),
        "riscv64" => Some(EM_RISCV),
        _ => None,
    }
}

/// Opens a library of the runtime. An error is the loader's own text.
///
/// Its symbols become global, because kernels look up the function that raises their errors only
/// when they first have one, and the loader kills the process if that fails.
pub(crate) fn open(name: impl AsRef<OsStr>) -> Result<Library, String> {
    // libtvm_ffi installs its own handler, which hides Rust's report of a stack overflow.
    let mut handler = MaybeUninit::uninit();
    // SAFETY: `handler` is written by the first call and read by the second. The library's
    // initialisers are trusted, as the crate's documentation says.
    unsafe {
        let saved = libc::sigaction(libc::SIGSEGV, null(), handler.as_mut_ptr()) == 0;
        let library = Library::open(Some(name.as_ref()), libc::RTLD_NOW | libc::RTLD_GLOBAL);
        if saved {
            libc::sigaction(libc::SIGSEGV, handler.as_ptr(), null_mut());
        }
        library.map_err(|error| match std::error::Error::source(&error) {
            Some(detail) => detail.to_string(),
            None => error.to_string(),
        })
    }
}

/// The library of that name, or from that very file, if this process has it.
pub(crate) fn loaded(name: impl AsRef<OsStr>) -> Option<Library> {
    // SAFETY: with RTLD_NOLOAD no code runs.
    unsafe { Library::open(Some(name.as_ref()), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
}
