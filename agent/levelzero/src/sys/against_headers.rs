//! Has a C compiler compare our declarations with Intel's headers.

use std::process::Command;

use emberwire_e2e::{Finished, Run, tools};

use super::{CONSTANTS, STRUCTS};

/// How Rust lays out one of our structs.
pub struct Struct {
    pub name: &'static str,
    pub size: usize,
    /// Name, offset and size.
    pub fields: &'static [(&'static str, usize, usize)],
}

fn compile(claims: &[String]) -> Finished {
    let mut source = String::new();
    for header in ["stddef.h", "zes_api.h", "loader/ze_loader.h"] {
        source += &format!("#include <{header}>\n");
    }
    for claim in claims {
        source += &format!("_Static_assert({claim}, \"{claim}\");\n");
    }
    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "-xc", "-", "-I"]);
    compiler.arg(tools::path("debian/usr/include/level_zero")).run_with_input(source.as_bytes())
}

#[test]
#[ignore = "needs Intel's headers and a C compiler"]
fn every_size_offset_and_constant_equals_intels() {
    let mut claims: Vec<_> =
        CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}u")).collect();
    for Struct { name, size, fields } in STRUCTS {
        claims.push(format!("sizeof({name}) == {size}"));
        for (field, offset, size) in *fields {
            let field = field.trim_start_matches("r#");
            claims.push(format!("offsetof({name}, {field}) == {offset}"));
            claims.push(format!("sizeof((({name} *)0)->{field}) == {size}"));
        }
    }
    compile(&claims).success();
}

#[test]
#[ignore = "needs Intel's headers and a C compiler"]
fn a_wrong_size_would_be_noticed() {
    compile(&["sizeof(zes_mem_state_t) == 8".into()]).failure(1, "zes_mem_state_t");
}
