//! From the paths on a command line to text.

use std::{
    fs, io,
    io::Read,
    path::{Path, PathBuf},
};

use crate::{Diagnostic, Document, parse};

/// The most that is read from one file, so that an endless one is refused rather than hoarded.
const MAX_BYTES: u64 = 256 << 20;

/// Reads files, folders of `.yaml`, `.yml` and `.json` files, and `-` for standard input.
///
/// Goes on past a bad file, so that every error is reported at once.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Document>, Vec<Diagnostic>> {
    let mut documents = Vec::new();
    let mut errors = Vec::new();
    for path in paths {
        let files = expand(path).unwrap_or_else(|error| {
            errors.push(unreadable(&path.display().to_string(), &error));
            Vec::new()
        });
        for file in files {
            match read_one(&file) {
                Ok(more) => documents.extend(more),
                Err(more) => errors.extend(more),
            }
        }
    }
    if errors.is_empty() { Ok(documents) } else { Err(errors) }
}

pub(crate) fn expand(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
    });
    files.sort();
    if files.is_empty() {
        return Err(io::Error::other("the folder has no .yaml, .yml or .json file"));
    }
    Ok(files)
}

fn read_one(path: &Path) -> Result<Vec<Document>, Vec<Diagnostic>> {
    let (name, text) = if path == Path::new("-") {
        ("<stdin>".to_owned(), read_text(io::stdin()))
    } else {
        (path.display().to_string(), fs::File::open(path).and_then(read_text))
    };
    parse(&name, &text.map_err(|error| vec![unreadable(&name, &error)])?)
}

pub(crate) fn unreadable(file: &str, error: &io::Error) -> Diagnostic {
    Diagnostic { file: file.to_owned(), line: None, message: format!("cannot be read: {error}") }
}

/// Reads UTF-8, or UTF-16 with a byte-order mark as PowerShell writes it.
pub(crate) fn read_text(reader: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if reader.take(MAX_BYTES).read_to_end(&mut bytes)? as u64 == MAX_BYTES {
        return Err(io::Error::other("it is 256 MiB or more; split it"));
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let units: Vec<_> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units)
            .map_err(|_| None)
            .and_then(|it| odd.is_empty().then_some(it).ok_or(None))
    };
    let text = match &bytes[..] {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => {
            str::from_utf8(rest).map(str::to_owned).map_err(|error| {
                Some(rest[..error.valid_up_to()].split(|byte| *byte == b'\n').count())
            })
        }
    };
    text.map_err(|line| {
        let place = line.map_or("it".to_owned(), |line| format!("line {line}"));
        io::Error::other(format!("{place} is not UTF-8 text; save the file as UTF-8"))
    })
}
