//! Selecting series in Prometheus or `OpenMetrics` text.

use std::fmt;

/// The most that is kept of a line, so that a page with no line ends costs no memory.
pub(crate) const MAX_LINE_BYTES: usize = 8 << 10;

/// No pod has more calls than this, and adding up many such cannot overflow.
pub(crate) const MAX_CALLS: f64 = 1e15;

/// A metric's name, and what must hold for its labels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Series {
    pub(crate) name: String,
    labels: Vec<Label<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Label<S> {
    name: S,
    is_equal: bool,
    /// With its escapes, of which each value has only one form.
    value: S,
}

fn split_name(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c));
    text.split_at(end.unwrap_or(text.len()))
}

/// Reads the labels in braces, if there are any, and gives what follows them.
fn split_labels(text: &str) -> Option<(Vec<Label<&str>>, &str)> {
    let mut labels = Vec::new();
    let Some(mut rest) = text.trim_start().strip_prefix('{') else { return Some((labels, text)) };
    loop {
        if let Some(after) = rest.trim_start().strip_prefix('}') {
            return Some((labels, after));
        }
        let (name, after) =
            Some(split_name(rest.trim_start())).filter(|(name, _)| !name.is_empty())?;
        let after = after.trim_start();
        let negated = after.strip_prefix('!');
        let quoted = negated.unwrap_or(after).strip_prefix('=')?.trim_start().strip_prefix('"')?;
        let mut is_escaped = false;
        let (value, after) = quoted.split_once(|c| {
            let closes = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            closes
        })?;
        labels.push(Label { name, is_equal: negated.is_none(), value });
        rest = after.trim_start();
        rest = rest.strip_prefix(',').or(rest.starts_with('}').then_some(rest))?;
    }
}

impl Series {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (name, rest) = split_name(text);
        let (labels, rest) = split_labels(rest)?;
        let owned = |it: Label<&str>| Label {
            name: it.name.to_owned(),
            is_equal: it.is_equal,
            value: it.value.to_owned(),
        };
        let labels = labels.into_iter().map(owned).collect();
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit());
        (is_name && rest.is_empty()).then(|| Self { name: name.to_owned(), labels })
    }

    /// Adds a line's value to `sum` if the line is of this metric. One of another label set adds zero.
    pub(crate) fn add(&self, line: &[u8], sum: &mut Option<f64>) -> Result<(), MalformedLine> {
        if !line.starts_with(self.name.as_bytes()) {
            return Ok(());
        }
        let line = String::from_utf8_lossy(line);
        let (name, rest) = split_name(&line);
        if name != self.name {
            return Ok(());
        }
        let malformed = || MalformedLine(self.name.clone());
        if line.len() >= MAX_LINE_BYTES {
            return Err(malformed());
        }
        let (labels, rest) = split_labels(rest).ok_or_else(malformed)?;
        // As in Prometheus, a label that is absent has the empty value.
        let value_of =
            |name: &str| labels.iter().find(|it| it.name == name).map_or("", |it| it.value);
        let sum = sum.get_or_insert(0.0);
        if self.labels.iter().all(|it| (value_of(&it.name) == it.value) == it.is_equal) {
            // A timestamp or an exemplar may follow.
            let value = rest.split_ascii_whitespace().next().and_then(|it| it.parse().ok());
            *sum += value.filter(|it| (0.0..MAX_CALLS).contains(it)).ok_or_else(malformed)?;
        }
        Ok(())
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let matcher = |Label { name, is_equal, value }: &Label<String>| {
            format!("{name}{}\"{value}\"", if *is_equal { "=" } else { "!=" })
        };
        f.write_str(&self.name)?;
        if !self.labels.is_empty() {
            write!(f, "{{{}}}", self.labels.iter().map(matcher).collect::<Vec<_>>().join(","))?;
        }
        Ok(())
    }
}

/// A line of this metric that cannot be parsed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a line of its metric {0} is malformed, or its value is not a count")]
pub struct MalformedLine(pub String);
