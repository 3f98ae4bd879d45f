//! The matrix's `sample`: which rows are kept, and their weights. What the condition does not read is computed for those
//! rows alone.

use hashbrown::{HashMap, HashSet};

use super::Resolver;
use super::expression::Scope;
use crate::base::diagnostic::{Diagnostic, Span};
use crate::expr::Func;
use crate::plan::{Copier, Given, Id, Op, Output, Role};
use crate::spec::Sample;
use crate::spec::sql::{Name, fold_case};
use crate::value::{Type, Value};

const WEIGHT: &str = "weight";

/// The nodes that are computed for all rows in any case.
struct ForAllRows(HashSet<Id>);

impl Given for ForAllRows {
    fn column(&self, copier: &mut Copier<'_>, id: Id) -> Option<Id> {
        let node = copier.graph[id].clone();
        let is_given = self.0.contains(&id) || matches!(node.op, Op::Project(_));
        is_given.then(|| copier.graph.add(Op::Project(vec![id]), node.ty, Some(copier.rows), &node.span))
    }
}

impl<'a> Resolver<'a> {
    /// Adds the weight to the outputs, and moves them to the sample's rows, with one more condition of the matrix's rows.
    pub fn sample(&mut self, sample: &'a Sample, outputs: &mut Vec<Output>, other: &mut Option<Id>) {
        let span = &sample.span;
        if let Some(taken) = outputs.iter().find(|output| fold_case(&output.name) == WEIGHT) {
            let error = Diagnostic::new("the matrix has two columns named `weight`").at(&taken.span, "one here");
            self.error(error.at(span, "adds the other").help("rename the first with AS"));
        }
        let always = self.typer.literal(Value::Bool(true), span);
        let is_sampled =
            sample.filter.as_ref().map_or(always, |filter| self.condition(filter, Scope::Outputs(outputs)));
        let drawn_by = outputs.iter().filter(|output| matches!(output.role, Role::Time | Role::Id));
        let drawn_by = drawn_by.map(|output| output.node).collect();
        let is_drawn = self.typer.call(Func::Drawn(sample.keep.to_bits()), drawn_by, Type::Bool, span);
        let keep = self.typer.call(Func::If, vec![is_sampled, is_drawn, always], Type::Bool, span);
        let [of_sampled, of_others] =
            [1.0 / sample.keep, 1.0].map(|weight| self.typer.literal(Value::float(weight), span));
        let weight = self.typer.call(Func::If, vec![is_sampled, of_sampled, of_others], Type::Float, span);
        let place = outputs.iter().position(|output| output.role == Role::Split).unwrap_or(outputs.len());
        outputs.insert(place, Output::new(WEIGHT.into(), Role::Weight, weight, span));
        if !self.typer.errors.is_empty() {
            return;
        }

        let rows = self.kept_rows(outputs[0].node, Some(keep), span);
        let given = ForAllRows(self.typer.graph.closure([keep], |_| true).into_iter().collect());
        let mut copier = Copier { graph: &mut self.typer.graph, rows, copies: HashMap::new() };
        for output in outputs {
            output.node = copier.copy(output.node, &given);
            output.whole = output.node;
            output.mature = output.mature.map(|mature| copier.copy(mature, &given));
        }
        *other = other.map(|other| copier.copy(other, &given));
        let mut copies = Vec::from_iter(copier.copies);
        copies.sort_unstable();
        for (original, copy) in copies {
            if let Some(group) = self.typer.groups.get(&original).copied()
                && self.typer.graph.fold(copy).is_some()
            {
                self.typer.groups.entry(copy).or_insert(group);
            }
        }
    }

    /// A name in the sample's condition.
    pub fn output_named(&mut self, outputs: &[Output], name: &Name) -> Id {
        if let Some(output) = outputs.iter().find(|output| fold_case(&output.name) == name.key()) {
            return output.node;
        }
        let error = Diagnostic::new(format!("the matrix has no column `{}`", name.text))
            .at(&name.span, "a sample reads only the matrix's own columns");
        self.typer.fail(error.suggest(&name.text, outputs.iter().map(|output| &output.name)), &name.span)
    }

    pub fn refuse_in_sample(&mut self, span: &Span) -> Id {
        let error =
            Diagnostic::new("a sample's condition holds no lookups").at(span, "expected a column of the matrix");
        self.typer.fail(error.help("add it to matrix.select, and write its name here"), span)
    }
}
