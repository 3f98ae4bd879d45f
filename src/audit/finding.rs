//! What a check says.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::base::diagnostic::{Diagnostic, Span};
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    NotCheckable,
    Pass,
    Warn,
    Fail,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub columns: Vec<String>,
    pub message: String,
    pub evidence: Vec<String>,
    pub examples: Vec<Example>,
    pub fix: Vec<String>,
    /// The mistake that reproduces a column of someone else's matrix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
    /// The line of the spec to change.
    pub line: Option<Line>,
}

#[derive(Clone, Serialize)]
pub struct Line {
    pub file: String,
    pub number: usize,
    pub text: String,
}

#[derive(Clone, Serialize)]
pub struct Example {
    /// From 1, if it is a row of the matrix.
    pub row: Option<usize>,
    /// Its file and line.
    pub place: String,
    #[serde(serialize_with = "as_object")]
    pub values: Vec<(String, Value)>,
}

fn as_object<S: Serializer>(values: &[(String, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    let mut object = serializer.serialize_map(Some(values.len()))?;
    values.iter().try_for_each(|(name, value)| object.serialize_entry(name, value))?;
    object.end()
}

impl Finding {
    /// The registry fills in the check's name.
    pub fn new(level: Level, columns: impl IntoIterator<Item = impl Into<String>>, message: String) -> Finding {
        Finding {
            check: "",
            level,
            columns: columns.into_iter().map(Into::into).collect(),
            message,
            evidence: Vec::new(),
            examples: Vec::new(),
            fix: Vec::new(),
            cause: None,
            line: None,
        }
    }

    pub fn warn(columns: impl IntoIterator<Item = impl Into<String>>, message: String) -> Finding {
        Finding::new(Level::Warn, columns, message)
    }

    /// What a build would warn of.
    pub fn of_warning(columns: impl IntoIterator<Item = impl Into<String>>, warning: Diagnostic) -> Finding {
        Finding { evidence: warning.notes, fix: warning.help, ..Finding::warn(columns, warning.message) }
    }

    pub fn evidence(mut self, evidence: impl IntoIterator<Item = String>) -> Finding {
        self.evidence.extend(evidence);
        self
    }

    pub fn examples(self, examples: impl IntoIterator<Item = Example>) -> Finding {
        Finding { examples: examples.into_iter().take(3).collect(), ..self }
    }

    pub fn fix(mut self, fix: impl Into<String>) -> Finding {
        self.fix.push(fix.into());
        self
    }

    pub fn at<'s>(self, span: impl Into<Option<&'s Span>>) -> Finding {
        let line = |span: &Span| {
            let (number, text) = span.line();
            Line { file: span.text.name.clone(), number, text: crate::base::diagnostic::clipped(text, 160) }
        };
        Finding { line: span.into().map(line), ..self }
    }
}

/// All that one check has to say.
#[derive(Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    /// What it saw that is no cause for alarm.
    pub notes: Vec<String>,
    pub assumptions: Vec<String>,
    /// What it could not check, with what to declare.
    pub unchecked: Vec<String>,
    /// Whether it is no check of this form of the audit.
    pub does_not_apply: bool,
}
