//! From the paths on a command line to text.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use walkdir::{DirEntry, WalkDir};

use crate::limits::BYTES;

/// How much is read before a file is taken for text, so that an endless device is refused at once.
const HEAD: u64 = 4096;

/// Why a path gives no text.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("{0}")]
    Io(io::Error),
    #[error("out of memory; split it, or allow more")]
    OutOfMemory,
    #[error("the directory has no .yaml, .yml or .json file")]
    NoManifests,
    #[error("it is over {} GiB; split it", BYTES >> 30)]
    TooLarge,
    #[error(
        "it is not text: it may be compressed, UTF-32, or UTF-16 with no byte-order mark; save it as UTF-8"
    )]
    NotText,
    #[error("line {0} is not UTF-8 text; save the file as UTF-8")]
    NotUtf8(usize),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::OutOfMemory { Self::OutOfMemory } else { Self::Io(error) }
    }
}

/// The files that a path stands for: itself, or the manifests in and below a directory.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (root, mut folders) = (fs::canonicalize(path)?, HashSet::new());
    // A link is not followed to what the walk reaches anyway, nor back up.
    let leads_elsewhere = |target: &Path| match target.strip_prefix(&root) {
        Ok(inside) => inside.ancestors().any(is_hidden),
        Err(_) => !root.starts_with(target),
    };
    let is_wanted = |entry: &DirEntry| {
        let is_new = |folder: PathBuf| {
            (!entry.path_is_symlink() || leads_elsewhere(&folder)) && folders.insert(folder)
        };
        !is_hidden(entry.path())
            && (!entry.file_type().is_dir() || fs::canonicalize(entry.path()).is_ok_and(is_new))
    };
    let walk = WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_wanted) {
        match entry {
            Ok(file) if file.file_type().is_file() => files.push(file.into_path()),
            Ok(_) => {}
            Err(error) => match error.path().filter(|it| it.is_symlink()) {
                Some(link) if is_hidden(link) => {}
                // A broken link is kept, so that it is reported.
                Some(link) if !link.exists() => files.push(link.to_owned()),
                _ if error.loop_ancestor().is_some() => {}
                _ => return Err(io::Error::from(error).into()),
            },
        }
    }
    files.retain(|it| is_manifest(it));
    files.sort();
    if files.is_empty() { Err(Error::NoManifests) } else { Ok(files) }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
}

fn is_manifest(path: &Path) -> bool {
    let extension = path.extension().map(OsStr::to_ascii_lowercase);
    extension.is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
        || path.ends_with("Kustomization")
}

/// What messages call a path.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".to_owned() } else { path.display().to_string() }
}

/// Opens a file, or standard input for `-`, and gives it with its size if that is known. UTF-16
/// with a byte-order mark, as PowerShell writes it, comes out as UTF-8.
pub fn open(path: &Path) -> Result<(impl Read + use<>, u64), Error> {
    let (bytes, size): (Box<dyn Read>, _) = if path == Path::new("-") {
        (Box::new(io::stdin()), 0)
    } else {
        let file = File::open(path)?;
        let size = file.metadata().map_or(0, |it| it.len());
        (Box::new(file), size)
    };
    Ok((DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes), size))
}

/// Reads the rest of what [`open`] gave, and [normalizes](normalize) it.
pub fn read_text(reader: impl Read, size: u64) -> Result<String, Error> {
    if size > BYTES {
        return Err(Error::TooLarge);
    }
    let mut reader = reader.take(BYTES + 1);
    let mut bytes = Vec::new();
    reader.by_ref().take(HEAD).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Err(Error::NotText);
    }
    bytes.try_reserve_exact(size.try_into().unwrap_or_default()).map_err(|_| Error::OutOfMemory)?;
    reader.read_to_end(&mut bytes)?;
    if reader.limit() == 0 {
        return Err(Error::TooLarge);
    }
    String::from_utf8(bytes).map(normalize).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        Error::NotUtf8(valid.split(|byte| *byte == b'\n').count())
    })
}

/// Text with Unix line ends, and without the byte-order mark of any file that it was joined from.
pub fn normalize(mut text: String) -> String {
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    if text.contains('\u{feff}') {
        text = text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{feff}')).collect();
    }
    text
}
