use std::process::ExitCode;

fn main() -> ExitCode {
    pqlab_runner::run_command_line().into()
}
