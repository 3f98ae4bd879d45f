//! Null or zero that all but decides the label, or that tells that the label is never known.
//!
//! There are two tests. One asks for very high odds, and allows exceptions. The other allows none, and is exact, so
//! it needs far fewer rows.

use libm::log;

use crate::audit::finding::{Finding, Outcome};
use crate::audit::stats::bounds::odds;
use crate::audit::stats::{Study, Target};
use crate::base::diagnostic::{counted, percent};
use crate::base::parallel::par_map;
use crate::plan::Role;
use crate::value::{Type, Value};

const ODDS_RATIO: f64 = 30.0;
/// The telling side holds at least this share of the rows of its class.
const LEAST_SHARE: f64 = 0.03;
/// A side with no exception has at least this many rows.
const LEAST_ROWS: usize = 10;
/// The labels that it lacks are this common. A rare class is often absent from a segment, as fraud is from free orders.
const LEAST_LACKING: f64 = 0.1;

/// The sampled rows in which a column is null, or those in which it is zero.
struct Mark {
    column: usize,
    what: &'static str,
    is_zero: bool,
    rows: Vec<bool>,
}

/// Something that holds or not in some of the sampled rows.
struct Question<'s> {
    label: usize,
    target: Option<&'s Target>,
    title: String,
    rows: Vec<(u32, bool)>,
}

fn questions<'s>(study: &'s Study<'_>) -> Vec<Question<'s>> {
    let mut questions = Vec::new();
    for target in &study.targets {
        let mut ask = |title, holds: &dyn Fn(f32) -> bool| {
            let rows = target.rows.iter().zip(&target.y).map(|(row, y)| (*row, holds(*y))).collect();
            questions.push(Question { label: target.label, target: Some(target), title, rows });
        };
        match target.is_class {
            true => ask(format!("`{}` holds", target.title), &|y| y > 0.0),
            false => {
                ask(format!("`{}` is in its top tenth", target.title), &|y| y > 0.9);
                ask(format!("`{}` is above its median", target.title), &|y| y > 0.5);
                ask(format!("`{}` is in its bottom tenth", target.title), &|y| y < 0.1);
            }
        }
    }
    for label in study.frame.of_role(Role::Label) {
        let mature = study.member(label).mature.as_ref().map(|mature| mature.take(&study.rows));
        let settled = |row: &usize| mature.as_ref().is_none_or(|mature| mature.get(*row) != Value::Bool(false));
        let rows = (0..study.rows.len()).filter(settled).map(|row| (row as u32, study.ranked[label].ranks[row] == 0));
        let title = format!("`{}` is never known", study.member(label).name);
        questions.push(Question { label, target: None, title, rows: rows.collect() });
    }
    questions
}

impl Mark {
    fn all(study: &Study<'_>, column: usize) -> Vec<Mark> {
        let nulls = study.ranked[column].ranks.iter().map(|rank| *rank == 0).collect();
        let mut marks = vec![Mark { column, what: "null", is_zero: false, rows: nulls }];
        let what = match study.member(column).series.ty {
            Type::Int | Type::Float => Some("0"),
            Type::Bool => Some("false"),
            _ => None,
        };
        marks.extend(what.map(|what| {
            let rows = study.column(column).values().map(|value| value.as_f64() == Some(0.0)).collect();
            Mark { column, what, is_zero: true, rows }
        }));
        marks.retain(|mark| mark.rows.contains(&true) && mark.rows.contains(&false));
        marks
    }

    fn state(&self, side: bool) -> String {
        format!("{}{}", if side { "" } else { "not " }, self.what)
    }

    /// In an easy problem, zero is just one end of a strong column.
    fn is_excused(&self, study: &Study<'_>, label: usize) -> bool {
        self.is_zero && study.is_in_crowd(self.column, label)
    }

    fn repeats(&self, target: &Target) -> f64 {
        target.repeats(|place| f32::from(self.rows[place]))
    }

    /// A side on which the answer is yes at far higher odds than on the other.
    fn by_odds(&self, study: &Study<'_>, question: &Question<'_>) -> Option<Finding> {
        let surety = study.surety(2);
        let mut counts = [[0.0; 2]; 2];
        for (row, yes) in &question.rows {
            counts[usize::from(self.rows[*row as usize])][usize::from(*yes)] += 1.0;
        }
        let sides = |side: bool| [side, !side].map(|side| counts[usize::from(side)]).map(|[no, yes]| (yes, no + yes));
        let decides = |side: bool, repeats: f64| {
            let [high, low] = sides(side);
            let least = surety.least_rate(high.0 / repeats, high.1 / repeats);
            let greatest = surety.greatest_rate(low.0 / repeats, low.1 / repeats);
            let telling = high.0 >= LEAST_SHARE * (high.0 + low.0) && (least > 0.5 || low.1 >= high.1);
            telling && odds(least) > ODDS_RATIO * odds(greatest)
        };
        let repeats = || question.target.map_or(1.0, |target| self.repeats(target));
        let side = [true, false].into_iter().find(|side| decides(*side, 1.0) && decides(*side, repeats()))?;
        let [high, low] = sides(side).map(|(yes, rows)| percent(yes / rows));
        let name = &study.member(self.column).name;
        let title = &question.title;
        let telling = question.rows.iter().filter(|(row, yes)| *yes && self.rows[*row as usize] == side);
        let finding =
            Finding::warn([name], format!("whether `{name}` is {} all but decides whether {title}", self.what))
                .evidence([format!(
                    "{title} in {high} of the rows where it is {}, and in {low} of the others",
                    self.state(side)
                )])
                .examples(study.examples(telling.map(|(row, _)| *row), &[self.column, question.label]));
        Some(finding)
    }

    /// A side on which every row has the same label, by Fisher's exact test.
    fn without_exception(&self, study: &Study<'_>, target: &Target, side: bool) -> Option<Finding> {
        let labels = &study.ranked[target.label].ranks;
        let values = &study.ranked[self.column].ranks;
        // A null is neither zero nor another number.
        let counts = |place: &u32| !self.is_zero || values[*place as usize] > 0;
        let labeled = || target.rows.iter().copied().filter(counts);
        let places = || labeled().filter(|place| self.rows[*place as usize] == side);
        let first = places().next()?;
        let is_alike = |place: &u32| labels[*place as usize] == labels[first as usize];
        if !places().all(|place| is_alike(&place)) {
            return None;
        }
        let size = places().count();
        let rows = labeled().count();
        let alike = labeled().filter(is_alike).count();
        let usual = alike as f64 / rows as f64;
        let surprise: f64 = (0..size).map(|drawn| log((rows - drawn) as f64 / (alike - drawn) as f64)).sum();
        let is_telling =
            size >= LEAST_ROWS && size as f64 >= LEAST_SHARE * alike as f64 && 1.0 - usual >= LEAST_LACKING;
        if !is_telling || !study.surety(4).is_met_by(surprise / self.repeats(target)) {
            return None;
        }
        let name = &study.member(self.column).name;
        let label = study.member(target.label);
        let value = label.series.value(study.rows[first as usize] as usize).shown();
        let message = format!("where `{name}` is {}, `{}` is always {value}", self.state(side), label.name);
        let evidence = format!(
            "there is no exception in {}, though it is {value} in only {} of all",
            counted(size as u64, "row"),
            percent(usual)
        );
        let examples = study.examples(places(), &[self.column, target.label]);
        Some(Finding::warn([name], message).evidence([evidence]).examples(examples))
    }
}

pub fn run(study: &Study<'_>, outcome: &mut Outcome) {
    outcome.unchecked.extend(study.lacks_targets());
    let questions = questions(study);
    let labels: Vec<&Target> = study.targets.chunk_by(|a, b| a.label == b.label).map(|targets| &targets[0]).collect();
    let by_odds = |mark: &Mark| {
        let mut asked = questions.iter().filter(|question| !mark.is_excused(study, question.label));
        asked.find_map(|question| mark.by_odds(study, question))
    };
    let exactly = |mark: &Mark| {
        let mut asked = labels.iter().filter(|target| !mark.is_excused(study, target.label));
        asked.find_map(|target| [true, false].into_iter().find_map(|side| mark.without_exception(study, target, side)))
    };
    let examine = |column: usize| {
        let marks = Mark::all(study, column);
        let finding = marks.iter().find_map(by_odds).or_else(|| marks.iter().find_map(exactly))?;
        Some(finding.fix(study.frame.remedy(column)).at(study.member(column).span.as_ref()))
    };
    let columns = study.frame.of_role(Role::Feature).filter(|column| !study.member(*column).folded);
    outcome.findings.extend(par_map(Vec::from_iter(columns), examine).into_iter().flatten());
}
