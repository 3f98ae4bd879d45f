//! The outputs that show a stream or a table as it is, in place of the matrix.

use super::axis::Part;
use super::sources::EVENT_TIME;
use super::streams::{Stream, Within};
use super::{Resolver, Target};
use crate::plan::{Id, Output, Role};
use crate::spec::sql::{Name, fold_case};
use crate::value::Type;

impl Resolver<'_> {
    pub fn shown(&mut self, name: &Name) -> Vec<Output> {
        let columns = match self.targets.get(&name.key()).copied().filter(|_| !self.streams.contains_key(&name.key())) {
            Some(Target::Table(table)) => {
                let columns = self.schemas[table].columns.iter().filter(|column| column.is_listed());
                columns
                    .filter_map(|column| {
                        Some((column.name.clone(), self.file_column(table, &column.name, &name.span)?))
                    })
                    .collect()
            }
            _ => self.shown_stream(name),
        };
        columns.into_iter().map(|(column, node)| Output::new(column, Role::Id, node, &name.span)).collect()
    }

    fn shown_stream(&mut self, name: &Name) -> Vec<(String, Id)> {
        let stream = self.stream_named(Some(name));
        let span = &name.span;
        let axis = self.axis(stream);
        let mut columns = vec![(EVENT_TIME.to_string(), axis.time), ("known_time".into(), axis.known)];
        columns.extend(axis.until.map(|until| ("replaced_at".into(), until)));
        let unfit = |key: &str| {
            axis.sources.iter().any(|source| self.schemas[*source].get(key).is_some_and(|column| !column.is_listed()))
        };
        let mut names = self.column_names(Within::all(stream));
        names.retain(|name| fold_case(name) != EVENT_TIME && !unfit(name));
        for name in names {
            // A column that the spec does not read may fail to merge, which is no mistake of the spec's.
            let errors = self.typer.errors.len();
            let id = self.column(Within::all(stream), &name, span);
            self.typer.errors.truncate(errors);
            let is_hidden = |ty: &Type| ty.is_nested() || matches!(ty, Type::Sketch | Type::Interval);
            let Some(id) = id.filter(|id| !is_hidden(self.typer.ty(*id))) else { continue };
            let delays = self.delays(id);
            let known = self.latest_delay(&delays, span).map(|delay| (format!("known_later.{name}"), delay.known));
            columns.extend([(name, id)].into_iter().chain(known));
        }
        // A source shows its deletions too.
        let own = self.keep(stream).filter(|_| !matches!(stream, Stream::Source(_)));
        let conditions: Vec<Id> = own.into_iter().chain(self.between_cuts(axis.time, span)).collect();
        let keep = self.typer.all(conditions, span);
        let rows = self.merge(&[Part::new(axis, keep)], span).rows;
        columns.into_iter().map(|(name, id)| (name, self.project_to(rows, vec![id], span))).collect()
    }
}
