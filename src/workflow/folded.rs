//! What a build asks the engine for, and gets.

use crate::engine::Wanted;
use crate::matrix::Matrix;
use crate::plan::{Plan, Settling};
use crate::series::Series;

pub struct Folded {
    pub matrix: Matrix,
    /// For each column that can be immature, whether it is mature in each row before any is dropped.
    pub maturities: Vec<Option<Series>>,
    /// The columns of [`Settling::wanted`], if the plan has any.
    pub settling: Vec<Series>,
}

pub fn wanted(plan: &Plan) -> Vec<Wanted> {
    let cells = plan.outputs.iter().map(|output| Wanted { column: output.node, beside: plan.outputs[0].node });
    let maturities = plan.outputs.iter().filter_map(|output| output.mature).map(|id| Wanted { column: id, beside: id });
    cells.chain(maturities).chain(plan.settling.iter().flat_map(Settling::wanted)).collect()
}

impl Folded {
    /// `columns` are those that are [`wanted`].
    pub fn new(plan: &Plan, mut columns: Vec<Series>) -> Folded {
        let mut rest = columns.split_off(plan.outputs.len()).into_iter();
        let maturities = plan.outputs.iter().map(|output| output.mature.and_then(|_| rest.next())).collect();
        let names = plan.outputs.iter().map(|output| output.name.clone()).collect();
        Folded { matrix: Matrix { names, columns }, maturities, settling: rest.collect() }
    }
}
