//! Where the runtime's libraries are installed.

use std::env;
use std::path::{Path, PathBuf};

pub(crate) const RUNTIME: &str = "libtvm_runtime.so";
pub(crate) const FFI: &str = "libtvm_ffi.so";

/// The runtime under a path: the library itself, its directory, a build or install prefix, a
/// `site-packages` directory or a Python environment.
pub(crate) fn runtime_in(path: &Path) -> Option<PathBuf> {
    if path.is_file() {
        return Some(path.to_owned());
    }
    let own = ["", "lib", "build", "build/lib", "tvm", "tvm/lib"].map(|dir| path.join(dir));
    runtime_among(&own).or_else(|| wheel_under(path))
}

/// The runtime under a path in `TVM_LIBRARY_PATH`.
pub(crate) fn from_environment() -> Option<PathBuf> {
    let paths = env::var_os("TVM_LIBRARY_PATH")?;
    env::split_paths(&paths).filter(|path| path != Path::new("")).find_map(|dir| runtime_in(&dir))
}

/// The runtime in a wheel that this user's Python would see. Python itself is not run.
pub(crate) fn installed_wheel() -> Option<PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let programs = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&programs).filter_map(|bin| Some(bin.parent()?.to_owned()));
    active
        .map(PathBuf::from)
        .chain(env::home_dir().map(|home| home.join(".local")))
        .chain(on_path)
        .chain(["/usr/local", "/usr"].map(PathBuf::from))
        .filter(|prefix| prefix.is_absolute())
        .find_map(|prefix| wheel_under(&prefix))
}

/// The tvm-ffi library that goes with a runtime: beside it, or in the neighbouring wheel.
pub(crate) fn ffi_for(runtime: &Path) -> Option<PathBuf> {
    let dir = runtime.parent()?;
    let places = ["", "lib", "../../tvm_ffi/lib", "../tvm_ffi/lib"];
    places.iter().map(|place| dir.join(place).join(FFI)).find(|path| path.is_file())
}

/// The version of the wheel that holds a runtime. The libraries do not all know their own.
pub(crate) fn wheel_version(runtime: &Path) -> Option<String> {
    let package = runtime.ancestors().skip(1).take(2).find(|dir| dir.ends_with("tvm"))?;
    ["_version.py", "_ffi/libinfo.py"].iter().find_map(|file| {
        let source = std::fs::read_to_string(package.join(file)).ok()?;
        let line = source.lines().find(|line| line.starts_with("__version__ = "))?;
        Some(line.split(['"', '\'']).nth(1)?.to_owned())
    })
}

fn runtime_among(dirs: &[PathBuf]) -> Option<PathBuf> {
    // Some classic builds ship only libtvm.so, which includes the runtime.
    let in_any = |name| dirs.iter().map(|dir| dir.join(name)).find(|path| path.is_file());
    in_any(RUNTIME).or_else(|| in_any("libtvm.so"))
}

fn wheel_under(prefix: &Path) -> Option<PathBuf> {
    let entries = ["lib", "lib64"].into_iter().filter_map(|lib| prefix.join(lib).read_dir().ok());
    let mut pythons: Vec<_> = entries
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3"))
        .map(|entry| entry.path())
        .collect();
    pythons.sort_unstable();
    pythons.iter().find_map(|python| {
        let packages = ["site-packages/tvm", "dist-packages/tvm"].map(|dir| python.join(dir));
        packages.into_iter().find_map(|package| runtime_among(&[package.join("lib"), package]))
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_wheel_is_found_from_any_level_above_it() {
        let venv = tempfile::tempdir().unwrap();
        let packages = venv.path().join("lib/python3.12/site-packages");
        let runtime = packages.join("tvm/lib").join(RUNTIME);
        let ffi = packages.join("tvm_ffi/lib").join(FFI);
        for library in [&runtime, &ffi] {
            fs::create_dir_all(library.parent().unwrap()).unwrap();
            fs::write(library, "").unwrap();
        }
        fs::write(packages.join("tvm/_version.py"), "__version__ = version = '1.2'\n").unwrap();

        for start in runtime.ancestors().take(4).chain([venv.path()]) {
            assert_eq!(runtime_in(start).as_ref(), Some(&runtime), "{start:?}");
        }
        assert_eq!(ffi_for(&runtime).unwrap().canonicalize().ok(), ffi.canonicalize().ok());
        assert_eq!(wheel_version(&runtime).as_deref(), Some("1.2"));
        assert_eq!(runtime_in(&packages.join("tvm_ffi")), None);
    }
}
