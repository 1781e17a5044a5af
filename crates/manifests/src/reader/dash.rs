//! `args: [cat, -]`, which Kubernetes reads and YAML 1.2 forbids.
//!
//! The parser is shown a stand-in for such a dash. Where the dash was inside other text, putting it
//! back gives that text unchanged.

use std::borrow::Cow;

/// A character that is set aside for private use.
const STAND_IN: char = '\u{f8f0}';

pub(super) struct Masked<'a> {
    pub(super) text: Cow<'a, str>,
}

impl<'a> Masked<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let is_alone = |at: &usize| {
            text[..*at].ends_with([' ', '[', ',']) && text[at + 1..].starts_with([',', ']', '}'])
        };
        let mut dashes = text.match_indices('-').map(|(at, _)| at).filter(is_alone).peekable();
        if dashes.peek().is_none()
            || text.contains(STAND_IN)
            || ["uf8f0", "uF8F0"].iter().any(|it| text.contains(it))
        {
            return Self { text: text.into() };
        }
        let (mut masked, mut start) = (String::new(), 0);
        for at in dashes {
            masked.extend(text[start..at].chars().chain([STAND_IN]));
            start = at + 1;
        }
        Self { text: (masked + &text[start..]).into() }
    }

    pub(super) fn restore<'t>(&self, scalar: Cow<'t, str>) -> Cow<'t, str> {
        match self.text {
            Cow::Owned(_) if scalar.contains(STAND_IN) => scalar.replace(STAND_IN, "-").into(),
            _ => scalar,
        }
    }
}
