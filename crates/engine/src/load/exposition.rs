//! Reading two numbers out of Prometheus or `OpenMetrics` text, as it arrives.

use std::borrow::Cow;

use super::Rules;

/// The most that is read of a page.
const MOST_BYTES: usize = 1 << 20;

/// The most that is kept of a line, so that a page with no line ends costs no memory.
const LONGEST_LINE: usize = 8 << 10;

/// No pod has more calls than this, and adding up many such cannot overflow.
const MOST_CALLS: f64 = 1e15;

/// A metric's name, and what must hold for its labels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Series {
    name: String,
    labels: Vec<Label<'static>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Label<'a> {
    name: Cow<'a, str>,
    is_equal: bool,
    /// With its escapes, of which each value has only one form.
    value: Cow<'a, str>,
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c)).unwrap_or(text.len()),
    )
}

/// Reads the labels in braces, if there are any, and gives what follows them.
fn split_labels(text: &str) -> Option<(Vec<Label<'_>>, &str)> {
    let (mut labels, Some(mut rest)) = (Vec::new(), text.trim_start().strip_prefix('{')) else {
        return Some((Vec::new(), text));
    };
    loop {
        if let Some(after) = rest.trim_start().strip_prefix('}') {
            return Some((labels, after));
        }
        let (name, after) =
            Some(split_name(rest.trim_start())).filter(|(name, _)| !name.is_empty())?;
        let negated = after.trim_start().strip_prefix('!');
        let quoted = negated
            .unwrap_or(after.trim_start())
            .strip_prefix('=')?
            .trim_start()
            .strip_prefix('"')?;
        let mut is_escaped = false;
        let (value, after) = quoted.split_once(|c| {
            let closes = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            closes
        })?;
        labels.push(Label { name: name.into(), is_equal: negated.is_none(), value: value.into() });
        rest = after.trim_start();
        rest = rest.strip_prefix(',').or(rest.starts_with('}').then_some(rest))?;
    }
}

impl Series {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (name, rest) = split_name(text);
        let (labels, rest) = split_labels(rest)?;
        let owned = |it: Label| Label {
            name: it.name.into_owned().into(),
            is_equal: it.is_equal,
            value: it.value.into_owned().into(),
        };
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit());
        (is_name && rest.is_empty()).then(|| Self {
            name: name.to_owned(),
            labels: labels.into_iter().map(owned).collect(),
        })
    }

    /// Adds a line's value to `sum` if the line is of this metric. One of another label set adds zero.
    fn add(&self, line: &[u8], sum: &mut Option<f64>) -> Result<(), Unreadable> {
        if !line.starts_with(self.name.as_bytes()) {
            return Ok(());
        }
        let line = String::from_utf8_lossy(line);
        let (name, rest) = split_name(&line);
        if name != self.name {
            return Ok(());
        }
        let malformed = || Unreadable::Malformed(self.name.clone());
        let (labels, rest) =
            split_labels(rest).filter(|_| line.len() < LONGEST_LINE).ok_or_else(malformed)?;
        // As in Prometheus, a label that is absent has the empty value.
        let value_of =
            |name: &str| labels.iter().find(|it| it.name == name).map_or("", |it| &it.value);
        let sum = sum.get_or_insert(0.0);
        if self.labels.iter().all(|it| (value_of(&it.name) == it.value) == it.is_equal) {
            // A timestamp or an exemplar may follow.
            let value = rest.split_ascii_whitespace().next().and_then(|it| it.parse().ok());
            *sum += value.filter(|it| (0.0..MOST_CALLS).contains(it)).ok_or_else(malformed)?;
        }
        Ok(())
    }
}

/// What a pod said of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Its calls now.
    pub in_flight: u64,
    /// The calls that it has turned away since its process started.
    pub rejected: u64,
}

/// Why a pod's load is not known.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Unreadable {
    #[error("{0}; check load.port, and that no NetworkPolicy keeps Berth out")]
    Unreachable(String),
    #[error("it did not answer within 2s")]
    TimedOut,
    #[error("it answered with HTTP status {0}; check load.path, as no redirect is followed")]
    Status(u16),
    #[error("its metrics are over 1 MiB")]
    TooLong,
    #[error("it has no metric {0}; check load.inFlight")]
    Missing(String),
    #[error("a line of its metric {0} is malformed, or its value is no count")]
    Malformed(String),
}

/// Reads one page, in pieces of any size.
pub struct PageReader<'a> {
    rules: &'a Rules,
    length: usize,
    /// The start of a line whose end has not come yet.
    line: Vec<u8>,
    in_flight: Option<f64>,
    rejected: Option<f64>,
}

impl<'a> PageReader<'a> {
    /// Begins a page.
    pub fn new(rules: &'a Rules) -> Self {
        Self { rules, length: 0, line: Vec::new(), in_flight: None, rejected: None }
    }

    /// Reads the next piece.
    pub fn feed(&mut self, piece: &[u8]) -> Result<(), Unreadable> {
        self.length += piece.len();
        if self.length > MOST_BYTES {
            return Err(Unreadable::TooLong);
        }
        for part in piece.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(&part[..part.len().min(LONGEST_LINE - self.line.len())]);
            if part.ends_with(b"\n") {
                self.end_line()?;
            }
        }
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), Unreadable> {
        let line = self.line.trim_ascii_start();
        self.rules.in_flight.add(line, &mut self.in_flight)?;
        self.rules.rejected.iter().try_for_each(|it| it.add(line, &mut self.rejected))?;
        self.line.clear();
        Ok(())
    }

    /// Ends the page. A counter has no series until it first counts, so it alone may be absent.
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "each value is checked"
    )]
    pub fn finish(mut self) -> Result<Reading, Unreadable> {
        self.end_line()?;
        let in_flight =
            self.in_flight.ok_or_else(|| Unreadable::Missing(self.rules.in_flight.name.clone()))?;
        let [in_flight, rejected] =
            [in_flight, self.rejected.unwrap_or(0.0)].map(|it| it.min(MOST_CALLS).ceil() as u64);
        Ok(Reading { in_flight, rejected })
    }
}
