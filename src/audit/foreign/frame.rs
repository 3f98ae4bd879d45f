//! Someone else's matrix as a table, so that the statistical checks see the columns that it really has.

use super::rows::Matched;
use crate::audit::frame::{Entity, Frame, Member};
use crate::plan::Role;
use crate::series::Series;
use crate::spec::sql::fold_case;
use crate::value::Type;

impl<'a> Matched<'a> {
    /// The file's rows and columns, in the roles that the options or else the spec give them. Where it has no time,
    /// label or split, those of `ours` stand in.
    pub fn frame(&self, ours: &Frame<'_>) -> Frame<'a> {
        let foreign = self.foreign;
        let table = &foreign.table;
        let in_their_rows = |series: &Series| self.reversed.align(series);
        let mut columns = Vec::new();
        for (name, series) in table.columns.iter().filter(|(name, _)| !foreign.ignores(name)) {
            let key = fold_case(name);
            let is_it = |other: &String| fold_case(other) == key;
            let defined = ours.columns.iter().find(|member| is_it(&member.name));
            let role = match defined.map(|member| member.role) {
                _ if foreign.labels.iter().any(is_it) => Role::Label,
                _ if foreign.split.iter().any(is_it) => Role::Split,
                _ if self.time.iter().any(is_it) => Role::Time,
                Some(Role::Time) => Role::Id,
                Some(Role::Split) if foreign.split.is_some() => Role::Id,
                Some(role) => role,
                None if self.keys.iter().any(|(name, _)| is_it(name)) => Role::Id,
                None => Role::Feature,
            };
            let series = if role == Role::Time { series.like(&Type::Time, self.zone) } else { series.clone() };
            if role == Role::Time && series.ty != Type::Time {
                continue;
            }
            columns.push(Member {
                name: defined.map_or(name, |member| &member.name).clone(),
                role,
                series,
                folded: defined.is_some_and(|member| member.folded),
                mature: defined.and_then(|member| member.mature.as_ref()).map(in_their_rows),
                span: defined.and_then(|member| member.span.clone()),
            });
        }
        let is_lacking = |member: &&Member| match member.role {
            Role::Label => table.find(&member.name).is_none(),
            Role::Time | Role::Split => !columns.iter().any(|own| own.role == member.role),
            Role::Id | Role::Feature | Role::Weight => false,
        };
        let stand_in = |member: &Member| Member {
            name: member.name.clone(),
            series: in_their_rows(&member.series),
            mature: member.mature.as_ref().map(in_their_rows),
            span: member.span.clone(),
            ..*member
        };
        let stand_ins = Vec::from_iter(ours.columns.iter().filter(is_lacking).map(stand_in));
        columns.extend(stand_ins);
        let entity = |entity: &Entity| Entity {
            title: entity.title.clone(),
            key: entity.key.iter().map(in_their_rows).collect(),
        };
        Frame {
            rows: table.rows,
            columns,
            from_file: true,
            entities: ours.entities.iter().map(entity).collect(),
            place: Box::new(|row| table.origins.describe(row)),
        }
    }
}
