//! The inputs and the spec that a manifest records, taken up again.

use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Doing, Result, Span};
use crate::base::parallel::par_map;
use crate::manifest::InputEntry;
use crate::source::files;
use crate::spec::Format;
use crate::spec::document::{self, Base, Node};

/// The inputs whose bytes are no longer those recorded.
pub fn changed_inputs(inputs: &[InputEntry], root: &Path) -> Result<Vec<String>> {
    let changed = |input: &InputEntry| {
        Ok((files::digest(&files::locate(root, &input.path))? != input.digest).then(|| input.path.clone()))
    };
    let mut changed: Vec<String> =
        par_map(inputs, changed).into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    changed.sort();
    changed.dedup();
    Ok(changed)
}

/// A recorded spec in which each source reads the files that it read then, whatever else its patterns match today. A
/// Delta table has its version for that. `name` is the file that holds it.
pub fn pinned(spec: &serde_json::Value, inputs: &[InputEntry], name: &str) -> Result<Node> {
    let mut spec = spec.clone();
    for input in crate::base::lists::group_by(inputs, |input| input.section.clone()) {
        let section = input[0].section.split_once('.').and_then(|(kind, source)| spec.get_mut(kind)?.get_mut(source));
        if let Some(section) =
            section.filter(|section| section.is_object() && section["format"] != Format::Delta.name())
        {
            section["path"] = input.iter().map(|input| &*input.path).collect();
        }
    }
    let text = toml::to_string(&spec).doing(|| format!("read the spec in {name}"))?;
    document::parse(&Span::whole(format!("the spec in {name}"), text), &Base::Spec(PathBuf::new()))
}
