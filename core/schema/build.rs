//! Compiles the `.proto` files, without a system `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true);
    compiler.open_files(["emberwire/v1/record.proto", "emberwire/current/record.proto"])?;
    prost_build::Config::new()
        // This covers every message, oneof and enum of the package, so each of them can grow.
        .type_attribute(".emberwire.current", "#[non_exhaustive]")
        .compile_fds(compiler.file_descriptor_set())?;

    let descriptors = compiler.include_source_info(false).encode_file_descriptor_set();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.pb"), descriptors)?;
    Ok(())
}
