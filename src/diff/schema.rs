//! The columns that were added, removed, retyped or renamed.

use hashbrown::HashMap;
use serde::Serialize;

use super::rows::Matched;
use super::{Side, cells};

#[derive(Default, Serialize)]
pub struct Schema {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub renamed: Vec<Renamed>,
    pub retyped: Vec<Retyped>,
    /// Whether the columns that both have are in another order.
    pub reordered: bool,
}

#[derive(Serialize)]
pub struct Renamed {
    pub from: String,
    pub to: String,
}

#[derive(Serialize)]
pub struct Retyped {
    pub column: String,
    pub from: String,
    pub to: String,
}

impl Schema {
    /// Also gives the places, on each side, of the columns that both have.
    pub fn new(sides @ [a, b]: &[Side; 2], matched: &Matched) -> (Schema, Vec<[usize; 2]>) {
        let mut schema = Schema::default();
        let mut shared = Vec::new();
        let mut places: HashMap<&String, usize> = b.matrix.names.iter().zip(0..).collect();
        let partners: Vec<Option<usize>> = a.matrix.names.iter().map(|name| places.remove(name)).collect();
        let mut new: Vec<usize> = places.into_values().collect();
        new.sort_unstable();
        // A few rows rule out nearly every pair before a whole column is read.
        let pairs = (0..).zip(matched.pairing.partners()).filter_map(|(row, partner)| Some((row, partner?)));
        let (left_rows, right_rows): (Vec<u32>, Vec<u32>) = pairs.step_by(a.matrix.rows() / 64 + 1).unzip();
        let glimpses: HashMap<usize, _> =
            new.iter().map(|right| (*right, b.series(*right).take(&right_rows))).collect();
        for (left, (name, partner)) in a.matrix.names.iter().zip(partners).enumerate() {
            let renamed = || {
                let (glimpse, definition) = (a.series(left).take(&left_rows), |side: &Side, place| {
                    side.entry(place).map(|entry| entry.definition.clone())
                });
                let same_definition =
                    |right: &usize| definition(a, left).is_some() && definition(a, left) == definition(b, *right);
                let same_values = |right: &&usize| {
                    glimpse.ty == glimpses[*right].ty
                        && !glimpse.differs_from(&glimpses[*right]).has_true()
                        && cells::compare(sides, matched, [left, **right], 0.0).is_none()
                };
                // Two definitions can agree by chance, as two windows do that are both longer than the log.
                let unvouched = a.manifest.is_none()
                    || b.manifest.is_none()
                    || !glimpse.values().all(|value| value == glimpse.get(0));
                new.iter()
                    .copied()
                    .find(same_definition)
                    .or_else(|| new.iter().filter(|_| unvouched && !left_rows.is_empty()).find(same_values).copied())
            };
            let Some(right) = partner.or_else(renamed) else {
                schema.removed.push(name.clone());
                continue;
            };
            let to = b.matrix.names[right].clone();
            let types = [&a.series(left).ty, &b.series(right).ty];
            schema.retyped.extend((a.typed && b.typed && types[0] != types[1]).then(|| Retyped {
                column: to.clone(),
                from: types[0].to_string(),
                to: types[1].to_string(),
            }));
            schema.renamed.extend(partner.is_none().then(|| Renamed { from: name.clone(), to }));
            new.retain(|other| *other != right);
            shared.push([left, right]);
        }
        schema.added = new.into_iter().map(|right| b.matrix.names[right].clone()).collect();
        schema.reordered = !shared.is_sorted_by_key(|places| places[1]);
        (schema, shared)
    }

    pub fn is_same(&self) -> bool {
        self.added.is_empty()
            && self.removed.is_empty()
            && self.renamed.is_empty()
            && self.retyped.is_empty()
            && !self.reordered
    }
}
