//! Bytes that come once and are read several times, such as a pipe's. They wait in the temporary folder.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use super::memory_pool::MemoryPool;
use super::scratch::Extent;

const EXTENT_BYTES: usize = 1 << 20;

/// A clone shares the bytes, and has a position of its own.
#[derive(Clone)]
pub struct SpilledBytes {
    /// All but the last are full.
    extents: Arc<[Extent]>,
    len: u64,
    position: u64,
}

#[derive(Default)]
pub struct BytesWriter {
    extents: Vec<Extent>,
    pending: Vec<u8>,
}

impl SpilledBytes {
    pub fn of(mut reader: impl Read) -> io::Result<SpilledBytes> {
        let mut writer = BytesWriter::default();
        io::copy(&mut reader, &mut writer)?;
        Ok(writer.finish())
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn at(&self, position: u64) -> SpilledBytes {
        SpilledBytes { position, ..self.clone() }
    }
}

impl BytesWriter {
    pub fn push(&mut self, mut bytes: &[u8]) {
        while let Some(filling) = bytes.split_off(..EXTENT_BYTES - self.pending.len()) {
            self.pending.extend_from_slice(filling);
            self.extents.push(MemoryPool::current().scratch.write(&self.pending));
            self.pending.clear();
        }
        self.pending.extend_from_slice(bytes);
    }

    pub fn finish(mut self) -> SpilledBytes {
        let len = self.extents.len() * EXTENT_BYTES + self.pending.len();
        self.extents.push(MemoryPool::current().scratch.write(&self.pending));
        SpilledBytes { extents: self.extents.into(), len: len as u64, position: 0 }
    }
}

impl Write for BytesWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for SpilledBytes {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let start = self.position as usize % EXTENT_BYTES;
        let count = into.len().min(EXTENT_BYTES - start).min(self.len.saturating_sub(self.position) as usize);
        if count > 0 {
            let extent = &self.extents[self.position as usize / EXTENT_BYTES];
            into[..count].copy_from_slice(&extent.read::<u8>(start..start + count));
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for SpilledBytes {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.len.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_stretch_comes_back_as_it_went_in() {
        for len in [0, 5, EXTENT_BYTES, 2 * EXTENT_BYTES + 77] {
            let bytes = Vec::from_iter((0..len).map(|at| (at % 251) as u8));
            let spilled = SpilledBytes::of(&bytes[..]).unwrap();
            let mut rest = Vec::new();
            spilled.at(len as u64 / 3).read_to_end(&mut rest).unwrap();
            assert!(spilled.len() == len as u64 && rest == bytes[len / 3..]);
        }
    }
}
