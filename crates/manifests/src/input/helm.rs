//! A Helm chart, whose templates only Helm can read.

use std::path::Path;

use berth_simulator::shell::word;

/// The folder of the chart, if a file is a template of it or of one of its subcharts.
pub(super) fn chart_of_template<'a>(path: &'a Path, text: &str) -> Option<&'a Path> {
    let is_chart = |it: &&Path| it.join("Chart.yaml").is_file();
    if !text.contains("{{") {
        return None;
    }
    let mut charts = path.ancestors().filter(is_chart).peekable();
    charts.peek().filter(|it| path.starts_with(it.join("templates")))?;
    charts.last().map(|it| if it.as_os_str().is_empty() { Path::new(".") } else { it })
}

pub(super) fn advice(chart: &Path) -> String {
    let chart = word(&chart.display().to_string());
    format!(
        "this is a Helm chart; render it first with helm template {chart}, and pipe that to -f -"
    )
}
