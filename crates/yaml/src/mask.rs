//! Punctuation that is plain text to a file's real reader, and not to YAML 1.2.
//!
//! Kubernetes reads the dash in `[cat, -]`, and some tools fill in `[pool=${POOL}]` before they parse.
//! The parser is shown a stand-in for each such character. Where one was inside other text, putting
//! it back gives that text unchanged.

use std::borrow::Cow;

/// Each character, with a stand-in from those that are set aside for private use.
const STAND_INS: [(char, char); 3] = [('-', '\u{f8f0}'), ('{', '\u{f8f1}'), ('}', '\u{f8f2}')];

/// How many more bytes a stand-in takes.
const GROWTH: usize = 2;

pub(crate) struct Masked<'a> {
    pub(crate) text: Cow<'a, str>,
    /// Where the stand-ins are in it.
    places: Vec<usize>,
}

impl<'a> Masked<'a> {
    pub(crate) fn new(text: &'a str, has_variables: bool) -> Self {
        if !has_variables && !["-,", "-]", "-}"].iter().any(|it| text.contains(it)) {
            return Self { text: text.into(), places: Vec::new() };
        }
        let (mut masked, mut places, mut start, mut open) = (String::new(), Vec::new(), 0, 0_usize);
        for (at, found) in text.match_indices(['-', '{', '}', '\n']) {
            let (before, after) = (&text[..at], &text[at + 1..]);
            let is_text = match found {
                "-" => {
                    before.ends_with([' ', '\t', '\n', '[', ',', ':'])
                        && after.starts_with([',', ']', '}'])
                }
                "{" => has_variables && before.ends_with('$'),
                _ => found == "}" && open > 0,
            };
            open = match found {
                "\n" => 0,
                "{" => open + usize::from(is_text),
                "}" => open.saturating_sub(1),
                _ => open,
            };
            if let Some((_, stand_in)) =
                STAND_INS.into_iter().find(|(it, _)| is_text && found.starts_with(*it))
            {
                masked.push_str(&text[start..at]);
                places.push(masked.len());
                masked.push(stand_in);
                start = at + 1;
            }
        }
        let has_own = || {
            let lower = text.to_ascii_lowercase();
            let escapes = |code: u32| [format!("\\u{code:x}"), format!("\\u{code:08x}")];
            let is_escaped = |c: char| escapes(c.into()).iter().any(|it| lower.contains(it));
            STAND_INS.iter().any(|(_, it)| text.contains(*it) || is_escaped(*it))
        };
        if places.is_empty() || has_own() {
            return Self { text: text.into(), places: Vec::new() };
        }
        Self { text: (masked + &text[start..]).into(), places }
    }

    pub(crate) fn restore<'t>(&self, scalar: Cow<'t, str>) -> Cow<'t, str> {
        let original = |c: char| STAND_INS.into_iter().find(|it| it.1 == c).map_or(c, |it| it.0);
        if self.places.is_empty() { scalar } else { scalar.chars().map(original).collect() }
    }

    /// The offset in the text as it was written.
    pub(crate) fn unshift(&self, at: usize) -> usize {
        at.saturating_sub(GROWTH * self.places.partition_point(|it| *it < at))
    }
}
