//! The `emberwire` command.

fn main() -> std::process::ExitCode {
    emberwire::run()
}
