//! `verify`: whether a matrix is what its manifest says, and whether its inputs still give it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::base::diagnostic::{Diagnostic, Result, grouped, listed};
use crate::base::progress::Meter;
use crate::engine::Settings;
use crate::manifest::{Manifest, VERSIONS};
use crate::matrix::file::{Expected, MatrixFile};
use crate::matrix::stored::{Stored, manifest_of};
use crate::matrix::{Hashes, Matrix};
use crate::matrix::{MANIFEST, beside};
use crate::publish::{self, Comparison, Destination};
use crate::source::files;
use crate::spec::When;
use crate::time::iso;
use crate::workflow::recorded::{changed_inputs, pinned};
use crate::workflow::{Job, Request, Scoring};

#[derive(Serialize)]
pub struct Verified {
    pub ok: bool,
    pub matrix: String,
    /// The hash that the manifest gives, or the file's own metadata if there is none.
    pub recorded: String,
    #[serde(flatten)]
    pub file: Content,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rebuild: Option<Rebuild>,
    /// Only for a file that is sound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub published: Option<Comparison>,
}

/// What to check beside the file.
#[derive(Default)]
pub struct Checks {
    /// With the data folder, if one is given.
    pub rebuild: Option<(Option<PathBuf>, Settings)>,
    pub published: Option<Destination>,
}

/// A matrix, held against a manifest.
#[derive(Default, Serialize)]
pub struct Content {
    /// `None` if there is no matrix to hash.
    pub hash: Option<String>,
    pub altered: Vec<String>,
    /// All else that is wrong.
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct Rebuild {
    pub inputs: usize,
    pub changed_inputs: Vec<String>,
    #[serde(flatten)]
    pub content: Content,
}

impl Content {
    fn new(matrix: &Matrix, hashes: &Hashes, manifest: &Manifest) -> Content {
        let place = |name: &String| matrix.names.iter().position(|own| own == name);
        let (kept, gone): (Vec<_>, Vec<_>) = manifest.columns.iter().partition(|column| place(&column.name).is_some());
        let new: Vec<_> =
            matrix.names.iter().filter(|name| manifest.columns.iter().all(|column| column.name != **name)).collect();
        let same_rows = manifest.rows == matrix.rows() as u64;
        let problems = [
            (!same_rows)
                .then(|| format!("it has {} rows, and had {}", grouped(matrix.rows() as u64), grouped(manifest.rows))),
            (!gone.is_empty()).then(|| format!("it lacks {}", listed(gone.iter().map(|column| &column.name)))),
            (!new.is_empty()).then(|| format!("it has gained {}", listed(&new))),
            (!kept.is_sorted_by_key(|column| place(&column.name))).then(|| "its columns are in another order".into()),
        ];
        let altered = kept.iter().filter(|column| {
            same_rows && place(&column.name).is_some_and(|at| hashes.columns[at].to_string() != column.hash)
        });
        Content {
            hash: Some(hashes.matrix.to_string()),
            altered: altered.map(|column| column.name.clone()).collect(),
            problems: problems.into_iter().flatten().collect(),
        }
    }

    fn failed(error: impl ToString) -> Content {
        Content { problems: error.to_string().lines().map(String::from).collect(), ..Content::default() }
    }

    pub fn is_sound(&self) -> bool {
        self.altered.is_empty() && self.problems.is_empty()
    }
}

pub fn verify(
    path: &Path,
    Checks { rebuild, published }: Checks,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Verified> {
    MatrixFile::find(path)?;
    let manifest = manifest_of(path)?;
    let file = MatrixFile::open(path);
    let stated = file.as_ref().ok().and_then(MatrixFile::stated_hash);
    let missing = || {
        let journal = if path.is_dir() { ", and the folder holds no journal" } else { "" };
        Diagnostic::new(format!("there is no {}{journal}", beside(path, MANIFEST).display()))
            .help("keep a matrix and its manifest together")
    };
    if published.is_some() && manifest.is_none() {
        return Err(super::publish::lacks_manifest(path).into());
    }
    let recorded = match (&manifest, &stated) {
        (Some(manifest), _) => manifest.hash.clone(),
        (None, Some(stated)) if rebuild.is_none() => {
            warnings.push(missing().note("the file is held against the hash in its own metadata"));
            stated.clone()
        }
        _ => return Err(missing().into()),
    };
    let content = |stored: &Stored| {
        let mut content = manifest
            .as_ref()
            .map(|manifest| Content::new(&stored.matrix, &stored.hashes, manifest))
            .unwrap_or_default();
        content
            .altered
            .extend(Vec::from_iter(stored.recast.iter().filter(|name| !content.altered.contains(name)).cloned()));
        content.problems.extend(stored.extras.iter().map(|extra| format!("it has gained {extra}")));
        let matches = manifest.as_ref().map_or(stored.has_hash(&recorded), |manifest| stored.matches(manifest));
        if !matches && stated.as_ref().is_some_and(|stated| stored.has_hash(stated)) {
            content
                .problems
                .push("the file is as it was written, so the manifest is edited or is of another build".into());
        } else if !matches && content.is_sound() {
            content.problems.push("its content does not give the recorded hash".into());
        }
        Content { hash: Some(stored.hashes.matrix.to_string()), ..content }
    };
    let expected = manifest.as_ref().map(Expected::from).unwrap_or_default();
    let stored = file.and_then(|file| Stored::read(path, &file, &expected, meter));
    let file = stored.as_ref().map_or_else(Content::failed, content);
    let published = match (stored, &manifest, published) {
        (Ok(stored), Some(manifest), Some(to)) if file.is_sound() => {
            Some(publish::compare(&super::publish::rows_of(stored, manifest)?, &to, meter)?)
        }
        _ => None,
    };
    let rebuild = manifest
        .as_ref()
        .zip(rebuild)
        .map(|(manifest, (root, settings))| build_again(path, manifest, root, settings, meter, warnings))
        .transpose()?;
    let ok = file.is_sound()
        && published.as_ref().is_none_or(|published| published.is_of(&recorded))
        && rebuild.as_ref().is_none_or(|rebuild| rebuild.changed_inputs.is_empty() && rebuild.content.is_sound());
    Ok(Verified { ok, matrix: path.display().to_string(), recorded, file, rebuild, published })
}

fn data_root(path: &Path, manifest: &Manifest, given: Option<PathBuf>) -> Result<PathBuf> {
    let roots =
        given.clone().map_or_else(|| vec![path.parent().unwrap_or(path).into(), PathBuf::new()], |root| vec![root]);
    let absent = |root: &PathBuf| {
        Vec::from_iter(
            manifest
                .inputs
                .iter()
                .map(|input| &input.path)
                .filter(|path| !files::takes_stdin(path) && !files::exists(&files::locate(root, path))),
        )
    };
    let Some(absent) = roots.iter().map(absent).min_by_key(Vec::len).filter(|absent| !absent.is_empty()) else {
        // Where both folders have files of these names, the one that has the very files is meant.
        let whole: Vec<&PathBuf> = roots.iter().filter(|root| absent(root).is_empty()).collect();
        let intact = |root: &&&PathBuf| {
            whole.len() > 1 && changed_inputs(&manifest.inputs, root).is_ok_and(|changed| changed.is_empty())
        };
        return Ok((*whole.iter().find(intact).unwrap_or(&whole[0])).clone());
    };
    let place = given.map_or("the matrix's folder or the working directory".into(), |root| root.display().to_string());
    let mut error = Diagnostic::new(format!("cannot find {} from {place}", listed(&absent)));
    let version = manifest.inputs.iter().filter(|input| absent.contains(&&input.path)).find_map(|input| input.version);
    if absent.iter().any(|path| *path == "-") {
        error = error.help("`-` came through a pipe: pipe the same bytes in again");
    }
    error.notes.extend(version.map(|version| format!("VACUUM may have removed version {version} of the Delta table")));
    Err(error.help("--data-dir names the folder that the paths start from, which at first was the spec's").into())
}

fn build_again(
    path: &Path,
    manifest: &Manifest,
    root: Option<PathBuf>,
    settings: Settings,
    meter: &dyn Meter,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Rebuild> {
    let root = data_root(path, manifest, root)?;
    let name = beside(path, MANIFEST).display().to_string();
    let changed_inputs = changed_inputs(&manifest.inputs, &root)?;
    let when = |time: &Option<String>| iso::parse(time.as_ref()?.as_bytes()).map(When);
    let options = &manifest.options;
    let settings = Settings { most_rows: u64::from(u32::MAX) - 1, ..settings };
    let request = Request {
        data_dir: Some(root),
        as_of: when(&options.as_of),
        since: when(&options.since),
        until: when(&options.until),
        scoring: Scoring { at: when(&options.at), no_labels: options.no_labels, allow_stale: true },
        settings,
        ..Request::default()
    };
    let rebuilt = pinned(&manifest.spec, &manifest.inputs, &name).and_then(|document| {
        let job = Job::new(document, Vec::new(), &request)?;
        let mut logs = job.read(|reader| reader.read(meter), &mut Vec::new());
        Ok(job.fold(&job.plan(&logs)?, &mut logs, meter)?.matrix)
    });
    let mut content = match rebuilt {
        Ok(matrix) => Content::new(&matrix, &matrix.hashes(), manifest),
        Err(error) if changed_inputs.is_empty() => return Err(error),
        Err(error) => Content::failed(error),
    };
    if content.is_sound() && content.hash.as_ref() != Some(&manifest.hash) {
        content.problems.push("it does not have the recorded hash".into());
    }
    if !content.is_sound() && manifest.versions != *VERSIONS {
        warnings
            .push(Diagnostic::new(format!("the matrix was built by {}, and this is {}", manifest.versions, *VERSIONS)));
    }
    Ok(Rebuild { inputs: manifest.inputs.len(), changed_inputs, content })
}
