//! The index of a state, which names all else in it, and what the state must have in common with a run that uses it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::Setback;
use super::files::{SavedFile, signature};
use super::folder::{Blob, Folder};
use super::ids::IdPiece;
use super::table::Table;
use crate::manifest::VERSIONS;
use crate::source::cells::Evidence;
use crate::source::files::{DataFile, Outline};
use crate::time;
use crate::workflow::Job;

/// The keys of a spec that change nothing in a state, or whose effects are checked file by file.
const WITHOUT_EFFECT: [&str; 8] =
    ["path", "topic", "version", "complete_until", "max_rejects", "description", "split", "audit"];

#[derive(Serialize, Deserialize)]
pub struct Index {
    /// It comes first, and is all that another release reads.
    pub release: String,
    pub spec: String,
    pub as_of: Option<i64>,
    /// The pasts hold the rows before this.
    pub settled: i64,
    /// They can answer a lookup from this instant on, and the tails hold the rows from it on.
    pub horizon: i64,
    /// By their titles.
    pub sources: BTreeMap<String, SavedSource>,
    /// For each table's title, a digest of its files and types.
    pub tables: BTreeMap<String, String>,
    /// By their names.
    pub pasts: BTreeMap<String, SavedPast>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedSource {
    /// A digest of which columns are read, and as what.
    pub reading: String,
    /// In the order in which they are read.
    pub files: Vec<SavedFile>,
    pub outlines: Vec<Arc<Outline>>,
    /// Its examples name their files by number.
    pub evidence: Vec<Evidence>,
    /// The valid rows that have been read, repeats included.
    pub rows: u64,
    pub tail: Table,
    pub ids: Vec<IdPiece>,
    /// The [`crate::source::KnownSpan`] of the rows that have left the tail.
    pub known_before_tail: Option<Blob>,
    pub latest_known: Option<i64>,
    /// Whether it is a Delta table with rows whose order is left to chance.
    pub has_ties: bool,
    /// Its [`crate::source::KeySpellings`], if it has any.
    pub spellings: Option<Blob>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedPast {
    pub table: Table,
    /// The horizon at which it was last thinned.
    pub thinned_at: i64,
}

/// Builds of one version can differ in how they fold, and then hardly have the same size.
pub fn release() -> String {
    let program = std::env::current_exe().and_then(std::fs::metadata);
    format!("{} ({} bytes)", *VERSIONS, program.map_or(0, |program| program.len()))
}

pub fn spec_digest(job: &Job) -> String {
    let remove = |section: &mut Json| {
        if let Some(section) = section.as_object_mut() {
            section.retain(|key, _| !WITHOUT_EFFECT.contains(&key.as_str()));
        }
    };
    let mut spec = job.document.to_json();
    remove(&mut spec);
    for (kind, sections) in spec.as_object_mut().into_iter().flatten() {
        match sections.as_object_mut().filter(|_| kind != "matrix") {
            Some(named) => named.values_mut().for_each(remove),
            None => remove(sections),
        }
    }
    blake3::hash(spec.to_string().as_bytes()).to_string()
}

impl Index {
    pub fn read(folder: &Folder) -> Result<Option<Index>, Setback> {
        #[derive(Deserialize)]
        struct Written {
            release: String,
        }
        let Some(json) = folder.read_index()? else { return Ok(None) };
        let index = serde_json::from_slice::<Index>(&json).ok().filter(|index| index.release == release());
        index.map(Some).ok_or_else(|| {
            let written = serde_json::from_slice::<Written>(&json).map_or("another program".into(), |own| own.release);
            Setback::Unusable(format!("it was saved by {written}, and this is {}", release()))
        })
    }

    /// Why a job cannot use it, if it cannot.
    pub fn mismatch(&self, job: &Job) -> Option<String> {
        let show = |as_of: Option<i64>| as_of.map_or("not given".into(), time::show);
        if self.spec != spec_digest(job) {
            return Some("the spec has changed".into());
        }
        (self.as_of != job.cut.as_of)
            .then(|| format!("--as-of was {}, and is {}", show(self.as_of), show(job.cut.as_of)))
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let of_pasts = self.pasts.values().flat_map(|past| past.table.blobs());
        self.sources.values().flat_map(SavedSource::blobs).chain(of_pasts)
    }
}

impl SavedSource {
    fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let rejects = self.files.iter().flat_map(|file| &file.rejects).flat_map(|rejects| &rejects.texts);
        let ids = self.ids.iter().map(|piece| &piece.fences);
        self.tail.blobs().chain(rejects).chain(ids).chain(&self.known_before_tail).chain(&self.spellings)
    }

    pub fn files_by_path(&self) -> HashMap<&str, &SavedFile> {
        self.files.iter().map(|file| (file.path.as_str(), file)).collect()
    }

    /// A [`crate::source::files::Recall`].
    pub fn recall(&self, root: &Path) -> impl Fn(&DataFile) -> Option<Arc<Outline>> + Sync {
        let by_path = self.files_by_path();
        move |file| {
            let saved = by_path.get(&*file.path_from(root))?;
            saved.has_signature(signature(file).as_ref()).then_some(self.outlines[saved.outline?].clone())
        }
    }
}
