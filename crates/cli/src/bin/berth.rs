//! The `berth` command.

fn main() -> std::process::ExitCode {
    kubectl_berth::main("berth")
}
