//! Finding and loading the runtime.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, mem, ptr};

use emberwire_e2e::Run;
use emberwire_tvm::*;

use crate::{Case, assert_fails};

fn copy_of_ffi(case: &Case, dir: &Path) -> PathBuf {
    let copy = dir.join("libtvm_ffi.so");
    fs::copy(case.0.site_packages().join("tvm_ffi/lib/libtvm_ffi.so"), &copy).unwrap();
    copy
}

fn segv_handler() -> usize {
    // SAFETY: all zeros is a valid sigaction, and the call only reads the handler into it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        assert_eq!(libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action), 0);
        action.sa_sigaction
    }
}

#[test]
fn a_folder_without_a_runtime_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let cause = format!("no TVM runtime (libtvm_runtime.so) in {}", dir.path().display());
    assert_fails(Runtime::load_from(&dir), &cause);
    fs::write(dir.path().join("libtvm_runtime.so"), b"\x7fELF").unwrap();
    assert_fails(Runtime::load_from(&dir), "libtvm_runtime.so: it is truncated");
}

tests!(
    fn the_abi_and_the_versions_are_detected(case: &Case) {
        let tvm = case.tvm();
        assert_eq!(tvm.abi(), case.abi());
        let (version, ffi) = (tvm.version().unwrap(), tvm.ffi_version());
        match case.abi() {
            Abi::Classic => assert!(version.starts_with("0.19.") && ffi.is_none(), "{tvm}"),
            _ => assert!(version.starts_with("0.27.") && ffi.unwrap().starts_with("0.1."), "{tvm}"),
        }
    }

    fn a_second_runtime_is_refused_and_the_first_is_shared(case: &Case) {
        let first = case.tvm();
        assert_fails(Runtime::load_from(case.other().0.site_packages()), "can hold only one");
        assert_eq!(Runtime::load_from(first.path()).unwrap().path(), first.path());
        assert_eq!(Runtime::load().unwrap().path(), first.path());
    }

    #[only(Ffi)]
    fn a_copy_of_tvm_ffi_that_the_process_has_is_used(case: &Case) {
        let dir = tempfile::tempdir().unwrap();
        // SAFETY: it is TVM's own library.
        mem::forget(unsafe { libloading::Library::new(copy_of_ffi(case, dir.path())) }.unwrap());
        // It was opened with RTLD_LOCAL, under which this kernel's first error would be fatal.
        let kernel = case.tvm().load_module(case.file("add_one.so")).unwrap().entry().unwrap();
        assert_fails(kernel.call::<Value>(()), "Expected 2");
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!maps.contains("tvm_ffi/lib/libtvm_ffi.so"), "a second copy was loaded");
    }

    fn the_handler_of_segfaults_stays(case: &Case) {
        let before = segv_handler();
        case.tvm();
        assert_eq!(segv_handler(), before);
    }

    #[only(Ffi)]
    fn a_runtime_built_for_another_tvm_ffi_names_the_mismatch(case: &Case) {
        let dir = tempfile::tempdir().unwrap();
        copy_of_ffi(case, dir.path());
        // Like the runtime of another release, it needs a symbol that this tvm-ffi does not have.
        let source = b"int TVMFFIRetired(void); int f(void) { return TVMFFIRetired(); }";
        let flags = ["-shared", "-fPIC", "-xc", "-", "-o", "libtvm_runtime.so"];
        Command::new("cc").args(flags).current_dir(&dir).run_with_input(source).success();
        assert_fails(Runtime::load_from(&dir), "built for another version of tvm-ffi");
    }
);
