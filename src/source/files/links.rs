//! A file that a source reaches by several names is read once.
//!
//! The name that is kept is the one that tells its format, then the one with the most `k=v` folders, then the one with
//! the fewest symbolic links, and then the first. Another name is kept too only if its folders give the rows other
//! values and it is no link to a kept one: tools that store equal files once make such names for equal partitions.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use hashbrown::HashMap;

use super::{FoundPath, by_extension};
use crate::storage;

/// Systems give up on a chain of links at about this length.
const LONGEST_CHAIN: usize = 40;

#[derive(PartialEq, Eq, Hash)]
enum FileId {
    RealPath(PathBuf),
    /// Of a file with hard links. The size guards against file systems that make up their numbers.
    #[cfg(unix)]
    Inode {
        device: u64,
        number: u64,
        bytes: u64,
    },
}

fn real_path(path: &Path) -> PathBuf {
    let real = (!storage::is_remote(path)).then(|| path.canonicalize().ok()).flatten();
    real.unwrap_or_else(|| storage::absolute(path))
}

fn file_id(path: &Path) -> FileId {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        if let Some(file) = fs::metadata(path).ok().filter(|file| file.nlink() > 1) {
            return FileId::Inode { device: file.dev(), number: file.ino(), bytes: file.len() };
        }
    }
    FileId::RealPath(real_path(path))
}

/// How many symbolic links are followed on the way to a file.
fn links_in(path: &Path) -> usize {
    let target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = |start: &Path| std::iter::successors(Some(start.to_path_buf()), target).skip(1);
    storage::anchored(path).ancestors().map(|part| chain(part).take(LONGEST_CHAIN).count()).sum()
}

/// Whether reading `name` would only give again the rows of `kept`, which is the same file.
fn repeats(name: &FoundPath<'_>, kept: &FoundPath<'_>) -> bool {
    let adds_no_value = name.partitions.iter().all(|partition| kept.partitions.contains(partition));
    adds_no_value || (links_in(&name.path) > links_in(&kept.path) && real_path(&name.path) == real_path(&kept.path))
}

/// Drops the names that repeat another. The rest keep their order.
pub fn distinct(names: Vec<FoundPath<'_>>) -> Vec<FoundPath<'_>> {
    let mut places_by_file: HashMap<FileId, Vec<usize>> = HashMap::new();
    for (place, name) in names.iter().enumerate() {
        places_by_file.entry(file_id(&name.path)).or_default().push(place);
    }
    let mut is_repeat = vec![false; names.len()];
    for mut places in places_by_file.into_values().filter(|places| places.len() > 1) {
        places.sort_by_cached_key(|place| {
            let FoundPath { path, partitions, .. } = &names[*place];
            (by_extension(path).0.is_none(), Reverse(partitions.len()), links_in(path))
        });
        let mut kept: Vec<&FoundPath<'_>> = Vec::new();
        for place in places {
            is_repeat[place] = kept.iter().any(|kept| repeats(&names[place], kept));
            if !is_repeat[place] {
                kept.push(&names[place]);
            }
        }
    }
    names.into_iter().zip(is_repeat).filter(|(_, is_repeat)| !is_repeat).map(|(name, _)| name).collect()
}
