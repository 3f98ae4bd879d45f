//! Columns of lists. The innermost items of a batch's cells are put end to end, and are parsed as a column of their own.

use std::borrow::Cow;

use arrow_buffer::NullBuffer;

use super::json_arrays::{self, Tree, Wanted};
use super::{BadCell, CellParser, Decision, Evidence, ParsedColumn, clean};
use crate::log::Lines;
use crate::source::format::{Raw, RawCells};
use crate::source::rejects::Reason;
use crate::spec::Declared;
use crate::value::{Column, Type, Value};

/// Where the cells of a field of a list's items are.
#[derive(Clone, Copy)]
pub struct FieldOf<'a> {
    /// The place of the outermost list among the batch's columns.
    pub list: usize,
    /// The rest of the field's key.
    pub path: &'a str,
}

/// A row's cell, taken apart.
type Cell = Result<Tree, Reason>;

fn stored_lists(cells: &RawCells) -> Option<&Column> {
    if let RawCells::Typed(column, _) = cells { Some(column).filter(|column| column.ty.depth() > 0) } else { None }
}

impl CellParser<'_> {
    pub(super) fn lists(&self, raw: &Raw, column: usize, folder_value: Option<&str>) -> ParsedColumn {
        let mut evidence = Evidence::default();
        let mut wanted = Wanted { depth: self.decision.how.depth(), path: "" };
        let mut cells = &raw.columns[column];
        if let Some(FieldOf { list, path }) = self.field_of {
            // A columnar file has each field as a column.
            if stored_lists(&raw.columns[list]).is_none_or(|list| *list.ty.innermost() != Type::Object) {
                cells = &raw.columns[list];
                wanted.path = path;
            } else if stored_lists(cells).is_some() {
                evidence.field.is_found = true;
            } else {
                evidence.field.others = Some(Vec::new());
            }
        }
        if let Some(stored) = stored_lists(cells).filter(|_| wanted.path.is_empty()) {
            evidence.unite_stored(&stored.ty);
            if let RawCells::Typed(_, notes) = cells {
                evidence.notes = *notes;
            }
            let is_whole_type =
                matches!(self.decision.how, Declared::Plain(_)) || *stored.ty.innermost() == Type::Object;
            if is_whole_type && stored.ty.unite(self.decision.how.ty()).as_ref() == Some(self.decision.how.ty()) {
                let stored = stored.clone().masked(self.selected.cloned().map(NullBuffer::new).as_ref());
                evidence.values = (stored.len() - stored.null_count()).max(1) as u64;
                let is_same = stored.ty == *self.decision.how.ty();
                return self.stored(if is_same { stored } else { self.widened(&stored) }, evidence);
            }
        }
        let is_selected = |row: usize| self.selected.is_none_or(|selected| selected.value(row));
        let mut cell = |row: usize| match is_selected(row) {
            true => self.take_apart(raw, cells, row, folder_value, wanted, &mut evidence),
            false => Ok(Tree::Null),
        };
        let cells = Vec::from_iter((0..raw.lines.len()).map(&mut cell));
        self.assemble(raw, cells, evidence)
    }

    fn take_apart(
        &self,
        raw: &Raw,
        cells: &RawCells,
        row: usize,
        folder_value: Option<&str>,
        wanted: Wanted<'_>,
        evidence: &mut Evidence,
    ) -> Cell {
        let text: Cow<'_, [u8]> = match cells {
            RawCells::AmongObjects { rows, .. } if rows.binary_search(&(row as u32)).is_ok() => {
                return Err(Reason::expected("a JSON array", "an object".to_string()));
            }
            RawCells::Garbled { cells, rows, how } if rows.binary_search(&(row as u32)).is_ok() => {
                return Err(BadCell::garbled(row, raw.slice(&cells[row]), *how).reason);
            }
            RawCells::Text(cells) | RawCells::Garbled { cells, .. } | RawCells::AmongObjects { cells, .. } => {
                raw.slice(&cells[row]).into()
            }
            RawCells::Typed(column, _) => match column.get(row) {
                Value::Fault(fault) => return Err(Reason::new(&*fault.message)),
                value => value.to_string().into_bytes().into(),
            },
            RawCells::Decimals(decimals) => decimals.nearest.get(row).to_string().into_bytes().into(),
            RawCells::Missing => folder_value.unwrap_or_default().as_bytes().into(),
        };
        let trimmed = clean(&text);
        let is_null_word = |text: &[u8]| super::token::token(text, None) == super::CellToken::NullWord;
        if self.is_null(&trimmed) || is_null_word(&trimmed) {
            return Ok(Tree::Null);
        }
        if !trimmed.starts_with(b"[") {
            return Err(Reason::expected(
                "a JSON array",
                crate::base::diagnostic::excerpt(&String::from_utf8_lossy(&trimmed)),
            ));
        }
        json_arrays::parse(text.trim_ascii(), wanted, &mut evidence.field)
    }

    /// Parses the items, and puts them back into their lists. A bad item makes its whole cell bad.
    fn assemble(&self, raw: &Raw, cells: Vec<Cell>, mut evidence: Evidence) -> ParsedColumn {
        let mut texts = Vec::new();
        let mut lines = Lines::default();
        for (row, tree) in cells.iter().enumerate().filter_map(|(row, cell)| Some((row, cell.as_ref().ok()?))) {
            tree.items(&mut |text, is_object| {
                texts.push(text);
                lines.push(raw.lines.get(row));
                evidence.note_objects(is_object.into());
            });
        }
        let items = self.items(&texts, lines);
        evidence.add(&items.evidence);

        let mut bad_items = items.bad_cells.into_iter().peekable();
        let mut bad_cells = Vec::new();
        let mut next_item = 0;
        let mut values = Vec::with_capacity(cells.len());
        for (row, cell) in cells.into_iter().enumerate() {
            let value = cell.as_ref().ok().and_then(|tree| value_of(tree, &items.column, &mut next_item));
            let mut reasons = Vec::from_iter(cell.err().map(|reason| BadCell { row: 0, reason, is_lossy: false }));
            reasons.extend(std::iter::from_fn(|| bad_items.next_if(|item| (item.row as usize) < next_item)));
            bad_cells.extend(reasons.into_iter().next().map(|bad| BadCell { row: row as u32, ..bad }));
            values.push(value.unwrap_or_else(|| Value::fault("the cell cannot be read")));
        }
        let column = Column::from_values(self.decision.how.ty().clone(), values);
        ParsedColumn { column, ceiling: None, text: None, evidence, bad_cells }
    }

    fn items(&self, texts: &[&str], lines: Lines) -> ParsedColumn {
        let decision = Decision::new(self.decision.how.innermost());
        // Beside the strings that a columnar file stores, those of JSON stay as they are too.
        if matches!(self.decision.how, Declared::Plain(_)) && *decision.how.ty() == Type::Text {
            let column = Column::from_values(Type::Text, texts.iter().map(|text| Value::text(text)));
            return self.stored(column, Evidence::default());
        }
        let parser = CellParser { decision: &decision, need: self.need.of_items(), selected: None, ..*self };
        parser.texts(&Raw::of_lines(lines), None, |item| texts[item].as_bytes().into())
    }
}

/// Takes its items from `next` on. It is `None` if any of them is bad.
fn value_of(tree: &Tree, items: &Column, next: &mut usize) -> Option<Value> {
    match tree {
        Tree::Null => Some(Value::Null),
        Tree::List(trees) => {
            let values = Vec::from_iter(trees.iter().map(|tree| value_of(tree, items, next)));
            values.into_iter().collect::<Option<_>>().map(Value::List)
        }
        Tree::Item { .. } => {
            *next += 1;
            Some(items.get(*next - 1)).filter(|item| !matches!(item, Value::Fault(_)))
        }
    }
}
