//! Files of which saved state remembers the outline. They are opened only if they must be read again.

use super::journal::SegmentInfo;
use super::{Fields, FileLayout, Opened, Presence};
use crate::base::diagnostic::Result;
use crate::source::files::{DataFile, Outline};
use crate::spec::{Format, Source};

impl Opened {
    /// `None` for a file that is always opened.
    pub fn outline(&self) -> Option<Outline> {
        let DataFile { format, compression, is_minified, .. } = self.file;
        (!self.is_growing && format != Format::Delta).then(|| Outline {
            format,
            compression,
            is_minified,
            names: self.names.clone(),
            lists_of_objects: self.lists_of_objects(),
            last_stamp: self.segment().and_then(|segment| segment.last),
        })
    }

    /// Of a segment, only the first line is read.
    pub(super) fn remembered(file: DataFile, outline: &Outline, source: &Source) -> Result<Opened> {
        let names = outline.names.clone();
        if file.format != Format::Journal {
            return Ok(Opened::with_fields(file, Fields { names, presence: Presence::default() }));
        }
        let mut segment = SegmentInfo::read(&file)?;
        segment.last = outline.last_stamp;
        let layout = FileLayout::Journal { source: source.name.text.clone(), segment: segment.into() };
        Ok(Opened { layout, ..Opened::named(file, names) })
    }

    /// Makes it [`readable`](Opened::readable). To read JSON takes nothing but the names.
    pub fn reopen(&self, source: &Source) -> Result<()> {
        let is_json = matches!(self.file.format, Format::JsonLines | Format::Json | Format::Journal);
        if self.file.outline.is_some() && !is_json && self.reopened.get().is_none() {
            let opened = Opened { keys: self.keys.clone(), ..Opened::new(self.file.forgotten(), source)? };
            self.reopened.get_or_init(|| opened.into());
        }
        Ok(())
    }

    /// What cuts the file into pieces and decodes them.
    pub fn readable(&self) -> &Opened {
        self.reopened.get().map_or(self, |opened| opened)
    }

    /// For a file of a Delta table, all that the table's log says of its rows.
    pub fn revision(&self) -> Option<&str> {
        #[cfg(feature = "lake")]
        if let FileLayout::Delta(part) = &self.layout {
            return Some(&part.revision);
        }
        None
    }
}
