//! JSON, read from a stream one object at a time.

use std::io::{self, Read};

use berth_simulator::snapshot::{LoadError, Loader};
use berth_yaml::files;
use serde_json::{Map, Value};

use super::{
    Error, Found,
    list::{Items, check_version, first_value},
};

/// How much is read at a time.
const CHUNK: u64 = 1 << 20;

/// What `kubectl cluster-info dump` prints around each container's log.
pub(super) const LOG_START: &str = "==== START logs for ";
const LOG_END: &[u8] = b"==== END logs for ";

/// Enough to tell JSON from YAML.
const LOOKAHEAD: usize = 4096;

/// Far more than any one object can be.
const LARGEST_OBJECT: usize = 256 << 20;

/// JSON objects, one after another, each of which may be a list.
pub(super) struct Stream<R> {
    reader: R,
    buffer: Vec<u8>,
    at: usize,
    /// How many lines came before the buffer.
    lines: usize,
}

fn count_lines(bytes: &[u8]) -> usize {
    // Summing in bytes lets this run at the speed of memory.
    let within = |chunk: &[u8]| chunk.iter().map(|byte| u8::from(*byte == b'\n')).sum::<u8>();
    bytes.chunks(128).map(|chunk| usize::from(within(chunk))).sum()
}

impl<R: Read> Stream<R> {
    pub(super) fn new(reader: R) -> Result<Self, Error> {
        let mut stream = Self { reader, buffer: Vec::new(), at: 0, lines: 0 };
        stream.read_more().map(|_| stream)
    }

    /// The start of what is yet to be loaded.
    pub(super) fn ahead(&self) -> &[u8] {
        &self.buffer[self.at..]
    }

    pub(super) fn into_rest(mut self) -> impl Read {
        io::Cursor::new(self.buffer.split_off(self.at)).chain(self.reader)
    }

    pub(super) fn line(&self) -> usize {
        self.lines + count_lines(&self.buffer[..self.at]) + 1
    }

    /// Drops what has been read, and says whether there was more.
    fn read_more(&mut self) -> Result<bool, Error> {
        self.lines += count_lines(&self.buffer[..self.at]);
        self.buffer.drain(..self.at);
        self.at = 0;
        if self.buffer.len() > LARGEST_OBJECT {
            return Err(files::Error::from(io::Error::other("one value is over 256 MiB")).into());
        }
        let more = CHUNK.max(self.buffer.len() as u64);
        let read = self.reader.by_ref().take(more).read_to_end(&mut self.buffer);
        Ok(read.map_err(files::Error::from)? > 0)
    }

    /// The next byte that is not a space.
    fn peek(&mut self) -> Result<Option<u8>, Error> {
        loop {
            self.at = self.buffer.len() - self.buffer[self.at..].trim_ascii_start().len();
            // Looking well ahead keeps a number from being cut in two.
            if self.buffer.len() - self.at > 64 || !self.read_more()? {
                return Ok(self.buffer.get(self.at).copied());
            }
        }
    }

    fn take(&mut self, byte: u8) -> Result<bool, Error> {
        let is_next = self.peek()? == Some(byte);
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    fn expect(&mut self, byte: u8) -> Result<(), Error> {
        match self.take(byte)? {
            true => Ok(()),
            false if self.peek()?.is_none() => Err(LoadError::Incomplete.into()),
            false => Err(Error::Expected(byte.into())),
        }
    }

    /// Hands `read` the text ahead until it has a whole value, whose length it gives.
    fn advance(
        &mut self,
        mut read: impl FnMut(&[u8]) -> Result<usize, LoadError>,
    ) -> Result<(), Error> {
        self.peek()?;
        loop {
            match read(&self.buffer[self.at..]) {
                Ok(length) => {
                    self.at += length;
                    return Ok(());
                }
                Err(LoadError::Incomplete) if self.read_more()? => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn value(&mut self) -> Result<Value, Error> {
        let mut value = Value::Null;
        self.advance(|json| {
            let (first, length) = first_value(json)?;
            value = first;
            Ok(length)
        })?;
        Ok(value)
    }

    /// Reads what is between a pair of brackets, with `each` for every member or item.
    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        mut each: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.expect(open)?;
        if self.take(close)? {
            return Ok(());
        }
        each(self)?;
        while self.take(b',')? {
            each(self)?;
        }
        self.expect(close)
    }

    /// Moves to the JSON object that comes next, if one does. A `---` may follow an earlier one.
    fn skip_to_object(&mut self, follows_object: bool) -> Result<bool, Error> {
        if self.buffer.len() - self.at < LOOKAHEAD {
            self.read_more()?;
        }
        let mut next = self.buffer[self.at..].trim_ascii_start();
        while follows_object && let Some(rest) = next.strip_prefix(b"---") {
            next = rest.trim_ascii_start();
        }
        let is_object =
            next.strip_prefix(b"{").is_some_and(|it| it.trim_ascii_start().starts_with(b"\""));
        if is_object {
            self.at = self.buffer.len() - next.len();
        }
        Ok(is_object)
    }

    /// Moves past the logs that `kubectl cluster-info dump` prints between its lists.
    fn skip_logs(&mut self) -> Result<(), Error> {
        while self.peek()? == Some(b'=') && self.buffer[self.at..].starts_with(LOG_START.as_bytes())
        {
            self.skip_past(LOG_END)?;
            self.skip_past(b" ====")?;
        }
        Ok(())
    }

    fn skip_past(&mut self, marker: &[u8]) -> Result<(), Error> {
        loop {
            if let Some(at) =
                self.buffer[self.at..].windows(marker.len()).position(|it| it == marker)
            {
                self.at += at + marker.len();
                return Ok(());
            }
            self.at = self.at.max(self.buffer.len().saturating_sub(marker.len()));
            if !self.read_more()? {
                return Err(Error::Truncated);
            }
        }
    }

    /// Loads objects for as long as they come, and says whether any did.
    pub(super) fn load(&mut self, loader: &mut Loader, found: &mut Found) -> Result<bool, Error> {
        let mut has_any = false;
        while self.skip_to_object(has_any)? {
            has_any = true;
            let (mut members, mut items) = (Map::new(), Items::default());
            self.sequence(*b"{}", |json| {
                let Value::String(key) = json.value()? else { return Err(Error::KeyNotText) };
                json.expect(b':')?;
                if key == "items" && json.peek()? == Some(b'[') {
                    members.insert(key, Value::Null);
                    return json.sequence(*b"[]", |json| {
                        json.advance(|it| items.add(it, &members, loader))
                    });
                }
                members.insert(key, json.value()?);
                check_version(&members)
            })?;
            items.finish(members, loader, found)?;
            self.skip_logs()?;
        }
        Ok(has_any)
    }
}
