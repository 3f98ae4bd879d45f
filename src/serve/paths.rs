//! The paths by which a source's rows reach the matrix, through the merges between them. A request takes one of them.
//!
//! They are read from the spec, so that a matrix which has none is refused before any log is read. The plan follows
//! them: see [`crate::plan::Plan::add_request_paths`].

use crate::base::diagnostic::{Diagnostic, Result};
use crate::spec::Spec;
use crate::spec::sql::Name;

pub struct MergePath {
    /// The inputs of the merges that it comes through, from the matrix on, as `all/cards`. With no merge, its stream.
    pub name: String,
    /// For each of those merges, the index of the input in its `from`.
    pub branches: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Branch<'a> {
    index: usize,
    input: &'a Name,
}

fn matrix_stream(spec: &Spec) -> Option<&Name> {
    spec.matrix.as_ref()?.from.as_ref()
}

/// All the paths, in the order of the `from` lists. None leads through a snapshot.
pub fn merge_paths(spec: &Spec) -> Vec<MergePath> {
    let mut paths = Vec::new();
    if let Some(stream) = matrix_stream(spec) {
        collect_paths(spec, stream, stream, &mut Vec::new(), &mut paths);
    }
    paths
}

/// Adds the paths that go on from `stream`, which is reached from the matrix's stream by the branches `taken`.
fn collect_paths<'a>(
    spec: &'a Spec,
    matrix_stream: &Name,
    stream: &Name,
    taken: &mut Vec<Branch<'a>>,
    paths: &mut Vec<MergePath>,
) {
    let key = stream.key();
    if let Some(events) = spec.events.iter().find(|events| events.name.key() == key) {
        let depth = taken.len();
        for (index, input) in events.from.iter().enumerate() {
            if events.from.len() > 1 {
                taken.push(Branch { index, input });
            }
            collect_paths(spec, matrix_stream, input, taken, paths);
            taken.truncate(depth);
        }
    } else if spec.sources.iter().any(|source| source.timing.is_some() && source.name.key() == key) {
        let inputs = Vec::from_iter(taken.iter().map(|branch| branch.input.text.as_str()));
        let name = if inputs.is_empty() { matrix_stream.text.clone() } else { inputs.join("/") };
        paths.push(MergePath { name, branches: taken.iter().map(|branch| branch.index).collect() });
    }
}

/// A list whose items the rows of a stream are.
fn unnested_in<'a>(spec: &'a Spec, stream: &Name) -> Option<&'a Name> {
    let events = spec.events.iter().find(|events| events.name.key() == stream.key())?;
    events.unnest.as_ref().or_else(|| events.from.iter().find_map(|input| unnested_in(spec, input)))
}

/// Fails if no request could be a row of the matrix.
pub fn refuse_unservable_matrix(spec: &Spec) -> Result<()> {
    let Some(stream) = matrix_stream(spec) else { return Ok(()) };
    if let Some(list) = unnested_in(spec, stream) {
        let error = Diagnostic::new("a matrix over unnested rows cannot be served")
            .at(&list.span, "one request would be many rows")
            .help("post each item as a row of a source, or take the matrix from the rows before `unnest`");
        return Err(error.into());
    }
    if !merge_paths(spec).is_empty() {
        return Ok(());
    }
    Err(Diagnostic::new("a matrix over snapshots cannot be served")
        .at(&stream.span, "its rows are made at ticks, and a request comes at any instant")
        .help("to score at each tick, run `build` with --at, and `publish`; to score on request, take the matrix from a source")
        .into())
}
