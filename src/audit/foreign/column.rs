//! One column of someone else's matrix against ours: equal, harmlessly different, or made with a mistake.

use super::agree;
use super::fills::{self, Donor, Sides};
use super::leeway::{Excuse, Leeway};
use super::mistake::{Mistake, Reach};
use super::out_of_fold;
use super::pick::Pick;
use super::rows::Matched;
use super::trial::{Fit, Trial};
use crate::audit::build::Build;
use crate::audit::finding::{Example, Finding, Level};
use crate::audit::frame::Member;
use crate::audit::stats::sample;
use crate::base::diagnostic::{Result, counted, part_of};
use crate::base::lists::place_of;
use crate::plan::{Output, Role};
use crate::series::{Marks, Series};
use crate::value::{Column, Type, Value};

/// The rows on which mistakes are tried: so many that differ, and as many of any kind.
const TRIED: usize = 200;

#[derive(Default)]
pub struct Compared {
    pub findings: Vec<Finding>,
    /// The differences that leak nothing, each with its name first.
    pub harmless: Vec<String>,
}

/// What accounts for the cells that the way of storing them does not.
enum Account {
    Leak { cause: &'static str, what: String, fix: &'static str, fit: Fit },
    Harmless(String),
    Unknown,
}

impl Account {
    fn of(mistake: Mistake, fit: Fit) -> Account {
        let (what, fix) = mistake.describe();
        match mistake.cause() {
            Some(cause) => Account::Leak { cause, what, fix, fit },
            None if fit.right == fit.tried => {
                Account::Harmless("open-edge, without the events on the window's left edge".into())
            }
            None => Account::Unknown,
        }
    }

    fn backward_fill(fit: Fit) -> Account {
        Account::of(Mistake { reach: Reach::Picked(Pick::FilledAfter), ignores_known: false, open_left: false }, fit)
    }
}

pub struct Pair<'a> {
    pub build: &'a Build<'a>,
    pub matched: &'a Matched<'a>,
    pub output: &'a Output,
    pub ours: &'a Member,
    /// In the matrix's rows.
    pub theirs: Series,
}

impl Pair<'_> {
    pub fn compare(&self) -> Result<Compared> {
        let ours = &self.ours.series;
        let zone = self.build.spec.zone;
        let differs = self.marked(|block| {
            &self.matched.pairing.matched(block)
                & &agree::disagreements(&ours.block(block), &self.theirs.block(block), zone)
        });
        let mut compared = Compared::default();
        let settled = match &self.ours.mature {
            Some(mature) => {
                let early = self.marked(|block| &differs.block(block).trues() & &!&mature.block(block).trues());
                compared.findings.extend(self.unsettled(&Marks::where_true(&early)));
                self.marked(|block| &differs.block(block).trues() & &mature.block(block).trues())
            }
            None => differs,
        };
        if settled.true_rows().next().is_some() {
            self.explain(&settled, &mut compared)?;
        }
        Ok(compared)
    }

    fn marked(&self, bits: impl Fn(usize) -> arrow_buffer::BooleanBuffer + Sync + Send) -> Series {
        Series::from_fn(&Type::Bool, self.theirs.len(), |block| Column::from_bits(bits(block)))
    }

    /// Our value and theirs in each marked row.
    fn cells<'s>(&'s self, marked: &'s Series) -> impl Iterator<Item = (Value, Value)> + 's {
        (0..marked.block_count()).flat_map(|block| {
            let rows = Vec::from_iter(marked.block(block).trues().set_indices());
            let ours = self.ours.series.block(block);
            let theirs = self.theirs.block(block);
            rows.into_iter().map(move |row| (ours.get(row), theirs.get(row)))
        })
    }

    fn finding(&self, finding: Finding, cause: &'static str, marks: &Marks) -> Finding {
        let values = [("in the file", &self.theirs), ("point in time", &self.ours.series)];
        let example = |row: &usize| Example {
            place: self.matched.foreign.table.origins.describe(self.matched.pairing.partner(*row).unwrap_or_default()),
            ..self.build.example(self.build.rows, *row, &values)
        };
        Finding { cause: Some(cause), ..finding.examples(marks.first.iter().map(example)).at(&self.output.span) }
    }

    fn unsettled(&self, early: &Marks) -> Option<Finding> {
        let name = &self.output.name;
        let rows = part_of(early.count, self.matched.pairing.paired, "row");
        let finding = Finding::warn([name], format!("`{name}` has values in {rows} whose outcome is not yet settled"))
            .fix("leave those rows out: an outcome that has not come in yet is no negative");
        (early.count > 0).then(|| self.finding(finding, "unexplained", early))
    }

    fn leeway(&self) -> Leeway {
        // A label that is not known is no 0.
        let is_feature = self.output.role == Role::Feature;
        let nulls =
            self.marked(|block| &self.matched.pairing.matched(block) & &!&self.ours.series.block(block).valid());
        Leeway::new(
            &self.theirs,
            self.cells(&nulls).filter(|_| is_feature).map(|(_, theirs)| theirs),
            self.build.spec.zone,
        )
    }

    fn explain(&self, differs: &Series, compared: &mut Compared) -> Result<()> {
        let name = &self.output.name;
        let leeway = self.leeway();
        let is_measured = matches!(self.output.role, Role::Feature | Role::Label);
        let excuse = |ours: &Value, theirs: &Value| leeway.excuse(ours, theirs).filter(|_| is_measured);
        let mut rest = self.marked(|block| {
            let ours = self.ours.series.block(block);
            let theirs = self.theirs.block(block);
            let differs = differs.block(block).trues();
            (0..ours.len())
                .map(|row| differs.value(row) && excuse(&ours.get(row), &theirs.get(row)).is_none())
                .collect()
        });
        let sides =
            Sides { ours: &self.ours.series, theirs: &self.theirs, pairing: &self.matched.pairing, leeway: &leeway };
        let account = if rest.true_rows().next().is_some() {
            Some(self.account(&rest, &sides)?)
        } else if leeway.filler.as_ref().is_some_and(|filler| filler.may_be_chance()) {
            rest = differs.clone();
            fills::find(self.build, &sides, differs, Donor::Later)?.map(Account::backward_fill)
        } else {
            None
        };
        let marks = Marks::where_true(&rest);
        let extent = format!(
            "it differs from the point-in-time value in {}",
            part_of(marks.count, self.matched.pairing.paired, "row")
        );
        match account {
            Some(Account::Leak { cause, what, fix, fit }) => {
                let proof = format!("that mistake reproduces {}", part_of(fit.right, fit.tried, "sampled cell"));
                let finding = Finding::new(Level::Fail, [name], format!("`{name}` {what}"));
                compared.findings.push(self.finding(finding.evidence([extent, proof]).fix(fix), cause, &marks));
                return Ok(());
            }
            Some(Account::Unknown) => {
                let why = match self.cells(&rest).all(|(ours, theirs)| agree::both_empty(&ours, &theirs)) {
                    true => "one side has null where the other has 0, but not in every such row",
                    false => "none of the usual mistakes reproduces it",
                };
                let row = marks.first[0] + 1;
                let finding = Finding::warn([name], format!("`{name}` is not what the spec defines"))
                    .evidence([extent, why.into()])
                    .fix(format!(
                        "compare the pipeline with the events behind one cell: `backfold explain` with --row {row}"
                    ));
                compared.findings.push(self.finding(finding, "unexplained", &marks));
                return Ok(());
            }
            Some(Account::Harmless(how)) => compared.harmless.push(how),
            None => {}
        }
        self.name_excuses(differs, &leeway, compared);
        Ok(())
    }

    fn name_excuses(&self, differs: &Series, leeway: &Leeway, compared: &mut Compared) {
        let mut excuses = Vec::new();
        for excuse in self.cells(differs).filter_map(|(ours, theirs)| leeway.excuse(&ours, &theirs)) {
            place_of(&mut excuses, excuse);
        }
        match leeway.decimals.filter(|_| excuses.contains(&Excuse::Rounded)) {
            Some(decimals) => compared.harmless.push(format!("rounded, to {}", counted(decimals as u64, "decimal"))),
            None => compared
                .harmless
                .extend(excuses.contains(&Excuse::Float32).then(|| "float32, in single precision".into())),
        }
        let Some(filler) = leeway.filler.as_ref().filter(|_| excuses.contains(&Excuse::Filled)) else { return };
        let value = filler.value.shown();
        if !filler.looks_computed() {
            return compared.harmless.push(format!("filled-null, with {value} for null"));
        }
        let name = &self.output.name;
        let filled =
            Marks::find(differs, |block| &differs.block(block).trues() & &!&self.ours.series.block(block).valid());
        let finding =
            Finding::warn([name], format!("`{name}` has its nulls filled with what looks like a mean or a median"))
                .evidence([format!("it is {value} in {}", part_of(filled.count, self.matched.pairing.paired, "row"))])
                .fix("if that was taken over later rows too, take it from the training rows, or leave the nulls");
        compared.findings.push(self.finding(finding, "computed-fill", &filled));
    }

    fn account(&self, differs: &Series, sides: &Sides<'_>) -> Result<Account> {
        if self.output.role != Role::Feature {
            return Ok(Account::Unknown);
        }
        if let Some(account) = self.ours.folded.then(|| self.try_mistakes(differs, sides.leeway)).flatten() {
            return Ok(account);
        }
        // Where both fills fit, as in a column that never changes within a key, the earlier rows held the same.
        if fills::find(self.build, sides, differs, Donor::Earlier)?.is_some() {
            return Ok(Account::Harmless("forward-fill, with earlier values for null".into()));
        }
        Ok(fills::find(self.build, sides, differs, Donor::Later)?.map_or(Account::Unknown, Account::backward_fill))
    }

    fn try_mistakes(&self, differs: &Series, leeway: &Leeway) -> Option<Account> {
        let mut wanted = sample(differs.true_rows().count(), TRIED).into_iter().peekable();
        let mut rows: Vec<u32> =
            differs.true_rows().zip(0..).filter_map(|(row, at)| wanted.next_if_eq(&at).map(|_| row)).collect();
        let differing = rows.len();
        let is_matched = |row: &u32| self.matched.pairing.partner(*row as usize).is_some();
        rows.extend(sample(differs.len(), TRIED).into_iter().filter(is_matched));
        let theirs = self.theirs.take(&rows);
        let trial = Trial::new(self.build, self.output.node, &rows, leeway);
        if self.cells(differs).all(|(_, theirs)| leeway.is_blank(&theirs))
            && let Some(least) = trial.least_count(&theirs, differing)
        {
            let events = counted(least as u64, "event");
            return Some(Account::Harmless(format!("minimum-count, with no value for a window of under {events}")));
        }
        // Null and 0 count as alike in a trial, so any mistake would seem to give these.
        if self.cells(differs).all(|(ours, theirs)| agree::both_empty(&ours, &theirs)) {
            return None;
        }
        if let Some((mistake, fit)) = trial.explain(&theirs, differing) {
            return Some(Account::of(mistake, fit));
        }
        out_of_fold::fit(self.build, &trial, &self.theirs, &theirs).map(|fit| Account::Leak {
            cause: "out-of-fold",
            what: "is fitted on the other folds of a cross-validation, which hold later rows".into(),
            fix: "aggregate the events before each row: folds hide a row's own label, but not the future",
            fit,
        })
    }
}
