//! Saves what can be saved of a segment that was disturbed while it was written.
//!
//! The server still has its own file open, even if that has lost its name. It puts the file back wherever that destroys
//! nothing. Otherwise it leaves a note, and the journal is refused until someone has dealt with it. So the next start
//! either has every event that was acknowledged, or fails.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::lock::Lock;
use super::sync_folder;
use super::watch::{Disturbance, WatchedFile, digest};
use crate::base::diagnostic::{Diagnostic, Result};

/// A source that reads the folder skips names that start with `_`.
fn beside(segment: &Path, ending: &str) -> String {
    format!("_{}.{ending}", segment.file_prefix().unwrap_or_default().display())
}

fn note_of(segment: &Path) -> PathBuf {
    segment.with_file_name(beside(segment, "damaged"))
}

/// Fails if a server has left a note that the segment is not as it was written.
pub fn refuse_damaged(segment: &Path) -> Result<()> {
    let path = note_of(segment);
    if !path.exists() {
        return Ok(());
    }
    let note = fs::read_to_string(&path).unwrap_or_default();
    let error = Diagnostic::new(format!("{} may lack events that were acknowledged", segment.display()));
    let error = note.lines().fold(error, Diagnostic::note);
    Err(error.help(format!("once the segment holds what you want to keep, remove {}", path.display())).into())
}

/// Gives the error that the server stops with. `name` is the segment's path as the user knows it.
pub fn rescue(own: &WatchedFile, name: &Path, lock: &Lock, disturbance: &Disturbance) -> Diagnostic {
    let error = Diagnostic::new(format!("{} {disturbance} while the server was writing it", name.display()));
    let rescue = Rescue { own, folder: own.path.parent().unwrap_or(&own.path) };
    let is_whole = own.is_held_by(&own.file).unwrap_or(false);
    let start_again = "start the server again, and change a journal only while its server is stopped";
    if rescue.is_in_place().unwrap_or(false) {
        return error.note("nothing is lost: the file of that name holds all that was written").help(start_again);
    }
    if is_whole && rescue.put_back(lock).unwrap_or(false) {
        let error = error.note("nothing of it is lost: the server has put back all that it wrote");
        return error.help(start_again).help("if the folder was moved, give its new place as --journal");
    }
    let error = match is_whole.then(|| rescue.save()) {
        Some(Ok(copy)) => error.note(format!("all that the server wrote is saved as {}", copy.display())),
        Some(Err(why)) => error.note(format!("what the server wrote could not be saved: {why}")),
        None => error.note("what was cut off or overwritten is lost, unless you have a copy or can post it again"),
    };
    let mend = "put in the segment's place what you want to keep";
    match rescue.leave_note(&error) {
        Ok(()) => error.help(format!("{mend}, then remove {}: until then it is refused", note_of(name).display())),
        Err(why) => error.note(format!("the next start will not know, as no note could be left: {why}")).help(mend),
    }
}

struct Rescue<'a> {
    own: &'a WatchedFile,
    folder: &'a Path,
}

impl Rescue<'_> {
    /// Whether the file that has the segment's name holds just what was written. If so, it is synced.
    fn is_in_place(&self) -> io::Result<bool> {
        let found = File::options().read(true).write(true).open(&self.own.path)?;
        if found.metadata()?.len() != self.own.bytes() || !self.own.is_held_by(&found)? {
            return Ok(false);
        }
        found.sync_all()?;
        sync_folder(self.folder).map(|()| true)
    }

    /// Whether the segment's name is free, or is that of an earlier copy.
    fn has_room(&self) -> io::Result<bool> {
        let found = match File::open(&self.own.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
            found => found?,
        };
        let bytes = found.metadata()?.len();
        Ok(bytes <= self.own.bytes() && digest(&found, bytes)? == digest(&self.own.file, bytes)?)
    }

    fn put_back(&self, lock: &Lock) -> io::Result<bool> {
        let _new_lock = if lock.is_held() { None } else { Some(Lock::take(self.folder)?) };
        if !self.has_room()? {
            return Ok(false);
        }
        let copy = self.copy_to(self.folder)?;
        copy.as_file().set_permissions(self.own.file.metadata()?.permissions())?;
        copy.persist(&self.own.path)?;
        sync_folder(self.folder).map(|()| true)
    }

    /// In the journal's folder, or else in the system's temporary one.
    fn save(&self) -> io::Result<PathBuf> {
        let copy = self.copy_to(self.folder).or_else(|_| self.copy_to(&std::env::temp_dir()))?;
        Ok(copy.into_temp_path().keep()?)
    }

    fn copy_to(&self, folder: &Path) -> io::Result<NamedTempFile> {
        let mut copy = tempfile::Builder::new().prefix(&beside(&self.own.path, "saved-")).tempfile_in(folder)?;
        let mut file = &self.own.file;
        file.rewind()?;
        io::copy(&mut file.take(self.own.bytes()), copy.as_file_mut())?;
        copy.as_file().sync_all().map(|()| copy)
    }

    fn leave_note(&self, error: &Diagnostic) -> io::Result<()> {
        fs::create_dir_all(self.folder)?;
        let mut note = File::create(note_of(&self.own.path))?;
        writeln!(note, "{}\n{}", error.message, error.notes.join("\n"))?;
        note.sync_all()?;
        sync_folder(self.folder)
    }
}
