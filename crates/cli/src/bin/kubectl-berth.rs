//! The same command as `berth`, under the name by which kubectl finds a plugin.

fn main() -> std::process::ExitCode {
    kubectl_berth::main("kubectl berth")
}
