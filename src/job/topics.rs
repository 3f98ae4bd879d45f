//! Where a server starts to read each topic, so that no message counts twice with its history.

use std::collections::BTreeMap;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::lists::group_by;
use crate::journal::{Folder, Offsets, Segment, TopicOffsets};
use crate::serve::Resumption;
use crate::source::files::{Compression, DataFile};
use crate::source::{Catalog, Log};
use crate::spec::{Format, Source};
use crate::storage;
use crate::workflow::Job;

impl Job {
    /// `has_start` tells whether `--kafka-start` is given.
    pub(super) fn resumption(&self, journal: &Folder, logs: &[Log], has_start: bool) -> Result<Resumption> {
        let mut offsets = Offsets::recover(&journal.segments)?.unwrap_or_else(Offsets::with_new_group);
        let mut in_history = BTreeMap::new();
        for (place, source) in self.spec.sources.iter().enumerate() {
            let Some(topic) = source.topic().filter(|_| source.place_among(&offsets).is_none()) else { continue };
            match offsets_in_history(source, &self.catalogs[place])? {
                Some(earlier) if has_start => drop(in_history.insert(place, earlier)),
                Some(earlier) => offsets.topics.push(earlier),
                // Only an `id` tells a topic's old messages from the same events in other files.
                None if !has_start && source.id.is_empty() && logs[place].counts().kept() > 0 => {
                    let message = format!("`{}` has history and no `id`, so it needs --kafka-start", source.title());
                    let error = Diagnostic::new(message)
                        .at(&topic.span, "its messages that are in the history too would count twice")
                        .help("give the time at which the history ends; or `earliest` if the two share no event, or `latest`")
                        .help("or give the source an `id`, by which the repeats are dropped");
                    return Err(error.into());
                }
                None => {}
            }
        }
        Ok(Resumption { folder: journal.path.clone(), offsets, in_history })
    }
}

/// How far the latest of the other journals in a source's `path` has read its topic. `None` too if any of them is not a
/// plain file on this machine, as offsets are read from a segment's end.
fn offsets_in_history(source: &Source, catalog: &Catalog) -> Result<Option<TopicOffsets>> {
    let of_other_journals =
        catalog.files.iter().filter(|opened| opened.file.format == Format::Journal && !opened.is_growing);
    let files = Vec::from_iter(of_other_journals.map(|opened| &opened.file));
    let is_plain =
        |file: &&DataFile| file.is_stored() && file.compression == Compression::None && !storage::is_remote(&file.path);
    if !files.iter().all(is_plain) {
        return Ok(None);
    }
    let mut found = Vec::new();
    for journal in group_by(files, |file| file.path.parent()) {
        let segments: Vec<Segment> =
            journal.iter().map(|file| Segment::open(file.path.clone())).collect::<Result<_>>()?;
        let last_stamp = segments[segments.len() - 1].last_stamp()?;
        if let Some(mut offsets) = Offsets::recover(&segments)?
            && let Some(place) = source.place_among(&offsets)
        {
            found.push((last_stamp, offsets.topics.swap_remove(place)));
        }
    }
    Ok(found.into_iter().max_by_key(|(last_stamp, _)| *last_stamp).map(|(_, offsets)| offsets))
}
