//! `peek`: the first rows of a stream, as a build sees them.

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::progress::Meter;
use crate::matrix::Matrix;
use crate::workflow::Job;

pub struct Peeked {
    pub first: Matrix,
    /// The stream's rows.
    pub rows: usize,
}

impl Job {
    pub fn peek(&self, rows: usize, meter: &dyn Meter, warnings: &mut Vec<Diagnostic>) -> Result<Peeked> {
        let mut logs = self.read(|reader| reader.read(meter), warnings);
        for (source, catalog) in self
            .spec
            .sources
            .iter()
            .zip(&self.catalogs)
            .zip(&self.needs)
            .filter_map(|(pair, needs)| needs.reached.then_some(pair))
        {
            warnings.extend(catalog.left_out_warnings(source));
        }
        let mut first = self.fold(&self.plan(&logs)?, &mut logs, meter)?.matrix;
        let all = first.rows();
        first.columns.iter_mut().for_each(|column| *column = column.slice(0..rows.min(all)).into());
        Ok(Peeked { first, rows: all })
    }
}
