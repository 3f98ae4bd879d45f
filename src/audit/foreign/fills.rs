//! Nulls of a finished column that were filled from its other rows, as `bfill` and `ffill` do.

use hashbrown::HashMap;

use super::leeway::Leeway;
use super::trial::{Fit, MOST_MISSED};
use crate::audit::build::Build;
use crate::base::diagnostic::Result;
use crate::base::lists::place_of;
use crate::matrix::pairing::{Pairing, fingerprints};
use crate::series::Series;
use crate::value::Value;

/// The row that gives a null its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Donor {
    Later,
    Earlier,
}

/// A column on both sides, in the matrix's rows.
pub struct Sides<'a> {
    pub ours: &'a Series,
    pub theirs: &'a Series,
    pub pairing: &'a Pairing,
    pub leeway: &'a Leeway,
}

/// The fill that gives the cells which `differs` marks, over all rows or within the key of any group.
pub fn find(build: &Build<'_>, sides: &Sides<'_>, differs: &Series, donor: Donor) -> Result<Option<Fit>> {
    let mut keys = vec![Vec::new()];
    for group in &build.spec.groups {
        place_of(&mut keys, Vec::from_iter(group.key.iter().map(|name| name.text.as_str())));
    }
    let count = differs.true_rows().count();
    for names in keys {
        let key: Option<Vec<Series>> = names.iter().map(|name| build.column_named(name)).collect::<Result<_>>()?;
        let is_enough = |fit: &Fit| match donor {
            // A table that is sorted by key, and filled as a whole, takes a key's last nulls from the next key.
            Donor::Later => 2 * fit.tried > count && (fit.tried - fit.right) as f64 <= MOST_MISSED * fit.tried as f64,
            // What is to pass as harmless must fit in every cell.
            Donor::Earlier => fit.right == count,
        };
        if let Some(fit) = key.and_then(|key| fit(sides, differs, &key, donor)).filter(is_enough) {
            return Ok(Some(fit));
        }
    }
    Ok(None)
}

/// `None` if a cell differs that was not null.
fn fit(sides: &Sides<'_>, differs: &Series, key: &[Series], donor: Donor) -> Option<Fit> {
    let in_order = |count: usize| (0..count).map(move |at| if donor == Donor::Later { count - 1 - at } else { at });
    let key = Vec::from_iter(key.iter().map(|part| (part, true)));
    let mut nearest: HashMap<u64, Value> = HashMap::new();
    let mut fit = Fit { right: 0, tried: 0 };
    for block in in_order(differs.block_count()) {
        let ours = sides.ours.block(block);
        let theirs = sides.theirs.block(block);
        let differs = differs.block(block).trues();
        let matched = sides.pairing.matched(block);
        let prints = if key.is_empty() { vec![0; ours.len()] } else { fingerprints(&key, block) };
        for row in in_order(ours.len()).filter(|row| matched.value(*row)) {
            match (ours.is_valid(row), differs.value(row)) {
                (true, true) => return None,
                (true, false) => drop(nearest.insert(prints[row], ours.get(row))),
                (false, true) if let Some(value) = nearest.get(&prints[row]) => {
                    fit.tried += 1;
                    fit.right += usize::from(sides.leeway.allows(value, &theirs.get(row)));
                }
                (false, _) => {}
            }
        }
    }
    Some(fit)
}
