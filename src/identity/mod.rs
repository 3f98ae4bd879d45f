//! What a row is to the earlier rows with its `id`: the one state machine that a build and a server share.
//!
//! An id's state is its *current* row, or nothing. A build feeds the machine each id's rows once all are read, and a
//! server as they are posted, so a build of a journal comes to the view that its server had.
//!
//! | Source   | State   | The row, against the current one                | Transition  | New state |
//! | -------- | ------- | ----------------------------------------------- | ----------- | --------- |
//! | events   | empty   |                                                 | `New`       | the row   |
//! | events   | current | has the same cells                              | `Repeat`    | unchanged |
//! | events   | current | is stamped, and only lacks late cells           | `Repeat`    | unchanged |
//! | events   | current | is stamped, and only adds late cells            | `Fill`      | the row   |
//! | events   | current | is stamped, adds late cells and lacks others    | `Lacks`     | unchanged |
//! | events   | current | differs in any other way                        | `Differs`   | unchanged |
//! | versions | current | has the same content                            | `Repeat`    | unchanged |
//! | versions | any     | otherwise, if it is a deletion                  | `Deletion`  | the row   |
//! | versions | any     | otherwise                                       | `Version`   | the row   |
//!
//! `Lacks` and `Differs` are conflicts: a build fails for one, and a server rejects the row. Versions must be fed in
//! the order of their [`VersionKey`]s. A build sorts them, and a server, which cannot, keeps a [`VersionHistory`].

mod schema;
#[cfg(test)]
mod tests;
mod versions;

pub use schema::{ComparedColumn, IdSchema, Timed};
pub use versions::{VersionArrival, VersionHistory, VersionKey, VersionRow, set_end_times};

/// The stamp of a row that is from no journal.
pub const UNSTAMPED: i64 = *crate::time::RANGE.start();

/// A row of a source without versions, as far as the state machine looks at it. It is meant to be a cheap view.
pub trait EventRow {
    /// What the row does to a cell of `current`. `column` is a place among [`IdSchema::columns`].
    fn change(&self, current: &Self, column: usize) -> CellChange;

    /// Whether a server took it. Only then is it known when its late cells came.
    fn is_stamped(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CellChange {
    Same,
    /// From null to a value.
    Added,
    /// From a value to null.
    Removed,
    /// From one value to another.
    Replaced,
}

impl CellChange {
    /// `None` is null.
    #[inline]
    pub fn between<T: PartialEq>(current: Option<T>, new: Option<T>) -> CellChange {
        match (current, new) {
            (current, new) if current == new => CellChange::Same,
            (None, _) => CellChange::Added,
            (_, None) => CellChange::Removed,
            _ => CellChange::Replaced,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventTransition {
    New,
    Repeat,
    Fill,
    Conflict(Conflict),
}

/// Each names the first column at fault, by its place among [`IdSchema::columns`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conflict {
    Differs { column: usize },
    Lacks { column: usize },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VersionTransition {
    Repeat,
    Version,
    Deletion,
}

/// The state of one id.
pub struct IdState<R> {
    current: Option<R>,
}

impl<R> IdState<R> {
    pub fn new(current: Option<R>) -> IdState<R> {
        IdState { current }
    }

    pub fn current(&self) -> Option<&R> {
        self.current.as_ref()
    }

    /// Takes the next row of a source without versions.
    #[inline]
    pub fn on_event(&mut self, row: R, schema: &IdSchema) -> EventTransition
    where
        R: EventRow,
    {
        let transition = match &self.current {
            None => EventTransition::New,
            Some(current) => compare(current, &row, schema),
        };
        match transition {
            EventTransition::New | EventTransition::Fill => self.current = Some(row),
            EventTransition::Repeat | EventTransition::Conflict(_) => {}
        }
        transition
    }

    /// Takes the next version. Two contents are equal if their compared cells are, and both or neither are deletions.
    #[inline]
    pub fn on_version(&mut self, content: R, is_deletion: bool) -> VersionTransition
    where
        R: PartialEq,
    {
        if self.current.as_ref() == Some(&content) {
            return VersionTransition::Repeat;
        }
        self.current = Some(content);
        if is_deletion { VersionTransition::Deletion } else { VersionTransition::Version }
    }
}

#[inline]
fn compare<R: EventRow>(current: &R, row: &R, schema: &IdSchema) -> EventTransition {
    let mut adds_cells = false;
    let mut first_lacking = None;
    for (column, compared) in schema.columns.iter().enumerate() {
        let may_come_later = || compared.is_late() && row.is_stamped();
        match row.change(current, column) {
            CellChange::Same => {}
            CellChange::Added if may_come_later() => adds_cells = true,
            CellChange::Removed if may_come_later() => first_lacking = first_lacking.or(Some(column)),
            CellChange::Added | CellChange::Removed | CellChange::Replaced => {
                return EventTransition::Conflict(Conflict::Differs { column });
            }
        }
    }
    match (adds_cells, first_lacking) {
        (false, _) => EventTransition::Repeat,
        (true, None) => EventTransition::Fill,
        (true, Some(column)) => EventTransition::Conflict(Conflict::Lacks { column }),
    }
}
