//! Errors and warnings as data: a message, the places in the spec that it points at, and what to try.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A spec file, or the text of one `--set`.
#[derive(Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Text {
    pub name: String,
    pub content: String,
}

/// A range of bytes in a [`Text`].
#[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Span {
    pub text: Arc<Text>,
    pub range: Range<usize>,
}

impl Span {
    pub fn whole(name: impl Into<String>, content: impl Into<String>) -> Span {
        let text = Text { name: name.into(), content: content.into() };
        Span { range: 0..text.content.len(), text: Arc::new(text) }
    }

    /// Another range of the same text.
    pub fn at(&self, range: Range<usize>) -> Span {
        Span { text: self.text.clone(), range }
    }

    /// From the start of this span to the end of a later one.
    pub fn to(&self, end: &Span) -> Span {
        self.at(self.range.start..end.range.end.max(self.range.end))
    }

    /// The number and the text of the line that it starts in.
    pub fn line(&self) -> (usize, &str) {
        let (before, after) = self.text.content.split_at(self.text.content.floor_char_boundary(self.range.start));
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        let end = before.len() + after.find('\n').unwrap_or(after.len());
        (1 + before.matches('\n').count(), self.text.content[start..end].trim())
    }

    pub fn as_str(&self) -> &str {
        self.text.content.get(self.range.clone()).unwrap_or_default()
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:?}", self.text.name, self.range)
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Diagnostic {
    pub message: String,
    /// The first place gets the caret; the others give context.
    pub places: Vec<(Span, String)>,
    pub notes: Vec<String>,
    pub help: Vec<String>,
    pub topic: Option<Box<Topic>>,
}

/// What a diagnostic is about, where code acts on that.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Topic {
    /// It refuses a leak, which would reach these columns of the matrix.
    Leak(Vec<String>),
    /// It refuses a file that this line of its source would most likely mend.
    LacksOption(String),
    /// A path of the spec leads to no file.
    NoFiles,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Diagnostic {
        Diagnostic { message: message.into(), places: Vec::new(), notes: Vec::new(), help: Vec::new(), topic: None }
    }

    /// For what only a build with some Cargo feature can do.
    #[cfg(not(all(feature = "lake", feature = "stream")))]
    pub fn lacks_feature(what: &str, feature: &str) -> Diagnostic {
        let install = format!("install it with `cargo install --features {feature}`, or with pip");
        Diagnostic::new(format!("this backfold was built without {what}: {install}"))
    }

    pub fn at(mut self, span: &Span, label: impl Into<String>) -> Diagnostic {
        self.places.push((span.clone(), label.into()));
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Diagnostic {
        self.notes.push(note.into());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Diagnostic {
        self.help.push(help.into());
        self
    }

    pub fn leaking(self, columns: impl IntoIterator<Item = String>) -> Diagnostic {
        self.about(Topic::Leak(columns.into_iter().collect()))
    }

    pub fn about(self, topic: Topic) -> Diagnostic {
        Diagnostic { topic: Some(topic.into()), ..self }
    }

    /// The columns that it would reach, if this refuses a leak.
    pub fn leak(&self) -> Option<&[String]> {
        if let Topic::Leak(columns) = self.topic.as_deref()? { Some(columns) } else { None }
    }

    /// Names the nearest of the names that would have been right, or else lists some of them.
    pub fn suggest<S: AsRef<str>>(self, found: &str, known: impl IntoIterator<Item = S>) -> Diagnostic {
        const MOST_LISTED: usize = 24;
        let known: Vec<S> = known.into_iter().collect();
        let names: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
        if let Some(name) = nearest(found, &names) {
            return self.help(format!("did you mean `{name}`?"));
        }
        match names.len() {
            0 => self,
            1..=MOST_LISTED => self.help(format!("expected one of: {}", names.join(", "))),
            n => {
                self.help(format!("expected one of: {}, and {} more", names[..MOST_LISTED].join(", "), n - MOST_LISTED))
            }
        }
    }
}

/// The name of which `found` is a likely typo: one edit away, or two if it is long, and with the same digits, since
/// `mean_30d` is no typo of `mean_90d`. Or else the one name that it lacks a suffix of, as `mean` does of `mean_7d`.
pub fn nearest<'a>(found: &str, names: &[&'a str]) -> Option<&'a str> {
    const LONGEST_COMPARED: usize = 200;
    const LONG: usize = 10;
    if found.len() > LONGEST_COMPARED {
        return None;
    }
    let found = found.to_lowercase();
    let most_edits = if found.len() >= LONG { 2 } else { 1 };
    let digits = |name: &str| name.replace(|c: char| !c.is_ascii_digit(), "");
    let close = names
        .iter()
        .filter(|name| name.len() <= LONGEST_COMPARED && digits(name) == digits(&found))
        .map(|name| (strsim::osa_distance(&found, &name.to_lowercase()), *name))
        .filter(|(edits, _)| *edits <= most_edits && *edits < found.len())
        .min_by_key(|(edits, _)| *edits);
    let has_suffix =
        |name: &&str| name.to_lowercase().strip_prefix(&found).is_some_and(|rest| rest.starts_with(['_', '.']));
    let longer: Vec<&str> = names.iter().copied().filter(has_suffix).collect();
    close.map(|(_, name)| name).or(longer.first().copied().filter(|_| longer.len() == 1))
}

/// Everything that stopped a job.
#[derive(Clone, Debug)]
pub struct Error(pub Vec<Diagnostic>);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Error {
        Error(vec![diagnostic])
    }
}

impl Error {
    /// Adds to its last diagnostic.
    pub fn note(mut self, note: Option<String>) -> Error {
        self.0.last_mut().into_iter().for_each(|last| last.notes.extend(note.clone()));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|diagnostic| writeln!(f, "{}", diagnostic.message))
    }
}

impl std::error::Error for Error {}

/// Says what was being done when a library call failed.
pub trait Doing<T> {
    fn doing(self, what: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: fmt::Display> Doing<T> for Result<T, E> {
    fn doing(self, what: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|error| Diagnostic::new(format!("cannot {}: {error}", what())).into())
    }
}

/// Text from a user's data, cut to a length that fits a message.
pub fn excerpt(text: &str) -> String {
    format!("`{}`", clipped(text, 60))
}

/// So many characters of a text, and an ellipsis if it has more.
pub fn clipped(text: &str, length: usize) -> String {
    text.char_indices().nth(length).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// `1234567` as `1,234,567`.
pub fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// A share from 0 to 1 as `12.5%`. Only none and all are shown as 0% and 100%.
pub fn percent(share: f64) -> String {
    match 100.0 * share {
        exact @ (0.0 | 100.0) => format!("{exact}%"),
        ..0.05 => "under 0.1%".into(),
        99.95.. => "over 99.9%".into(),
        rounded => format!("{rounded:.1}%"),
    }
}

/// `30 of 2,000 rows (1.5%)`.
pub fn part_of(part: usize, whole: usize, noun: &str) -> String {
    format!(
        "{} of {} ({})",
        grouped(part as u64),
        counted(whole as u64, noun),
        percent(part as f64 / whole.max(1) as f64)
    )
}

/// `` `a`, `b` and 7 more ``.
pub fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const MOST: usize = 6;
    let mut names: Vec<String> = names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    let last = match names.len() {
        0 | 1 => return names.concat(),
        2..=MOST => names.pop().unwrap_or_default(),
        _ => format!("{} more", names.drain(MOST - 1..).count()),
    };
    format!("{} and {last}", names.join(", "))
}

/// `1 row`, `2,000 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_is_a_typo_or_a_longer_name() {
        let names = ["windows", "where", "mean_7d", "k"];
        assert_eq!(nearest("widnows", &names), Some("windows"));
        assert_eq!(nearest("MEAN", &names), Some("mean_7d"));
        assert_eq!(nearest("mean_1d", &names), None);
        assert_eq!(nearest("mean", &["mean_1d", "mean_7d"]), None);
        assert_eq!(nearest("x", &names), None);
        assert_eq!(nearest("offset", &names), None);
    }
}
