//! From the paths on a command line to text.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::limits::BYTES;
use crate::Diagnostic;

/// Enough of a file to tell its encoding.
const HEAD: u64 = 4096;

/// The files that a path stands for: itself, or the manifests in and below a folder.
pub(crate) fn expand(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    manifests_in(path).map_err(|error| unreadable(&path.display().to_string(), &error))
}

fn manifests_in(path: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![path.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            let extension = path.extension().map(std::ffi::OsStr::to_ascii_lowercase);
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            // A link to a folder is not followed, so the search ends.
            if entry.file_type()?.is_dir() {
                folders.push(path);
            } else if extension.is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
                && (path.is_file() || !path.exists())
            {
                files.push(path);
            }
        }
    }
    files.sort();
    if files.is_empty() {
        return Err(io::Error::other("the folder has no .yaml, .yml or .json file"));
    }
    Ok(files)
}

/// A file, or standard input for `-`, that is ready to be read.
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) reader: Box<dyn Read>,
    /// Its size, if that is known.
    pub(crate) size: u64,
}

pub(crate) fn open(path: &Path) -> Result<Input, Diagnostic> {
    if path == Path::new("-") {
        return Ok(Input { name: "<stdin>".to_owned(), reader: Box::new(io::stdin()), size: 0 });
    }
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
    Ok(Input { name, size: file.metadata().map_or(0, |it| it.len()), reader: Box::new(file) })
}

pub(crate) fn unreadable(file: &str, error: &io::Error) -> Diagnostic {
    let advice =
        if error.kind() == io::ErrorKind::OutOfMemory { "; split it, or allow more" } else { "" };
    Diagnostic {
        file: file.to_owned(),
        line: None,
        message: format!("cannot be read: {error}{advice}"),
    }
}

/// Reads UTF-8, or UTF-16 as PowerShell writes it. `size` is what to expect.
pub(crate) fn read_text(mut reader: impl Read, size: u64) -> io::Result<String> {
    let too_large = || io::Error::other(format!("it is over {} GiB; split it", BYTES >> 30));
    let mut bytes = Vec::new();
    if size > BYTES {
        return Err(too_large());
    }
    reader.by_ref().take(HEAD).read_to_end(&mut bytes)?;
    let wide: Option<fn([u8; 2]) -> u16> = match bytes[..] {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => {
            return Err(io::Error::other("it is UTF-32; save it as UTF-8"));
        }
        [0xFF, 0xFE, ..] | [1..=255, 0, 1..=255, 0, ..] => Some(u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=255, 0, 1..=255, ..] => Some(u16::from_be_bytes),
        [0x1F, 0x8B, ..] => {
            return Err(io::Error::other("it is compressed; pipe it through gunzip"));
        }
        _ if bytes.contains(&0) => return Err(io::Error::other("it is not text")),
        _ => None,
    };
    bytes
        .try_reserve_exact(usize::try_from(size).unwrap_or_default())
        .map_err(|_| io::ErrorKind::OutOfMemory)?;
    reader.take(BYTES + 1 - bytes.len() as u64).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > BYTES {
        return Err(too_large());
    }
    let text = match (wide, bytes.as_chunks()) {
        (Some(unit), (pairs, odd)) => {
            let text: Result<String, _> =
                char::decode_utf16(pairs.iter().copied().map(unit)).collect();
            text.ok().filter(|_| odd.is_empty()).ok_or_else(|| "it is damaged UTF-16".to_owned())
        }
        (None, _) => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            format!("line {} is not UTF-8 text", valid.split(|byte| *byte == b'\n').count())
        }),
    };
    text.map(plain).map_err(|why| io::Error::other(format!("{why}; save the file as UTF-8")))
}

/// Text with Unix line ends, and without the byte-order mark of any file that it was joined from.
pub(crate) fn plain(mut text: String) -> String {
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    if text.contains('\u{feff}') {
        text = text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{feff}')).collect();
    }
    text
}
