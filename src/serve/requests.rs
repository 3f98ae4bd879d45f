//! Requests for features.
//!
//! A turn's lines are parsed in one batch for each request path. Then, in the order of the lines, each request gets a
//! stamp, the engine is brought up to it, and the answer goes into both the reply and the journal.

use serde_json::json;

use super::posted::{PostedAs, Refusal};
use super::{Arrival, Quota, Service, State};
use crate::base::diagnostic::{Result, counted};
use crate::base::progress::Silent;
use crate::journal::Entry;
use crate::plan::Field;
use crate::value::Value;

/// The help for an expression that fails.
pub const GUARD: &str = "guard the expression with CASE or if(), or use TRY_CAST";

/// A line for each of some requests: its answer, or why it has none.
#[derive(Default)]
pub struct Answers {
    pub text: String,
    pub answered: usize,
}

/// A row's place in the reply is kept even when there is no room to say why it has no answer.
fn error_line(refusal: Refusal, quota: &mut Quota) -> serde_json::Value {
    if quota.admits(&refusal) {
        json!({ "error": refusal.reasons.join("; "), "line": refusal.line, "help": refusal.help })
    } else {
        json!({ "error": "left out", "line": refusal.line, "help": [] })
    }
}

/// For a reply with no answer, in which no place needs keeping: one line stands for all the errors that were left out.
pub fn abridged(text: String, quota: &Quota) -> String {
    let Some(line) = quota.first_left_out else { return text };
    let listed: String = text.split_inclusive('\n').take(quota.listed).collect();
    let error = format!("from this line on, {} could not be answered", counted(quota.left_out, "more row"));
    format!("{listed}{}\n", json!({ "error": error, "line": line, "help": [], "left_out": quota.left_out }))
}

/// A line that is valid.
struct Request {
    line: u64,
    /// As the journal holds it.
    text: String,
    request_path: usize,
    /// The instant that its own time asks at.
    instant: Option<i64>,
    cells: Vec<Value>,
}

impl<'a> Service<'a> {
    /// One turn. A row that cannot be answered has an error in its place, as long as `quota` admits.
    pub fn answer(&self, lines: &[(u64, &[u8])], quota: &mut Quota) -> Result<Answers> {
        let mut requests = self.parse(lines)?;
        requests.sort_by_key(|request| request.as_ref().map_or_else(|refusal| refusal.line, |request| request.line));
        let answers = self.with_state(|state| {
            let mut answers = Answers::default();
            let mut journal = String::new();
            for request in requests {
                let start = answers.text.len();
                match request.and_then(|request| self.answer_one(state, request, &mut answers.text, &mut journal)) {
                    Ok(()) => answers.answered += 1,
                    Err(refusal) => {
                        answers.text.truncate(start);
                        answers.text += &error_line(refusal, quota).to_string();
                    }
                }
                answers.text.push('\n');
            }
            self.journal.write(&journal)?;
            Ok(answers)
        })?;
        self.metrics.asked(answers.answered, lines.len() - answers.answered);
        Ok(answers)
    }

    fn parse(&self, lines: &[(u64, &[u8])]) -> Result<Vec<Result<Request, Refusal>>> {
        let mut requests = Vec::new();
        let mut by_path = vec![Vec::new(); self.request_layouts.len()];
        for &(number, line) in lines {
            let checked = |request_path: usize| match self.request_rules.get(request_path) {
                Some(rules) => rules.check(number, line).map(|()| request_path),
                None => Ok(request_path),
            };
            match self.model.request_path(number, line).and_then(checked) {
                Ok(request_path) => by_path[request_path].push((number, line)),
                Err(refusal) => requests.push(Err(refusal)),
            }
        }
        for (request_path, lines) in by_path.iter().enumerate().filter(|(_, lines)| !lines.is_empty()) {
            let path = &self.model.request_paths[request_path];
            let mut validated = self.model.intakes[path.source].validate(lines, PostedAs::Request)?;
            requests.extend(validated.refusals.drain(..).filter(|refusal| !refusal.kept).map(Err));
            let times = validated.column(&Field::Time).into_iter().flat_map(|times| times.values());
            let rows = validated.rows(&self.request_layouts[request_path].fields);
            for (((line, text), cells), time) in validated.lines.iter().zip(rows).zip(times) {
                let instant = time.word().map(|time| path.asking_instant(time));
                requests.push(Ok(Request { line: *line, text: text.clone(), request_path, instant, cells }));
            }
        }
        Ok(requests)
    }

    /// Appends its answer to `out`, and its entry to `journal`. A refusal may leave a part of an answer in `out`.
    fn answer_one(
        &self,
        state: &mut State<'a>,
        request: Request,
        out: &mut String,
        journal: &mut String,
    ) -> Result<(), Refusal> {
        let Request { line, text, request_path, instant, mut cells } = request;
        let start = out.len();
        let stamp = state.next_stamp(instant, Arrival::Now).map_err(|why| Refusal::new(line, why.into(), ""))?;
        let layout = &self.request_layouts[request_path];
        state.use_stamp(stamp);
        state.engine.advance(stamp, &Silent);
        layout.set(&mut cells, &Field::Time, Some(stamp));
        let values = state.engine.answer(request_path, layout.row(cells, layout.serial(0), layout.serial(0)));
        self.model.write_answer(values, out).map_err(|why| Refusal::new(line, why, GUARD))?;
        let name = self.model.names[request_path].as_str().into();
        Entry { stamp, name, row: &text, answer: Some(&out[start..]), message: None }.write(journal);
        Ok(())
    }
}
