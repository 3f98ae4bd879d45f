//! A report of differences, which is drawn as text or as Markdown.

use super::{Tone, table};
use crate::base::printable::escape;

pub struct Outline {
    pub(super) tone: Tone,
    pub(super) verdict: &'static str,
    pub(super) summary: String,
    pub(super) alarms: Vec<String>,
    pub(super) sections: Vec<Section>,
}

pub(super) struct Section {
    pub title: &'static str,
    /// The first is a header if `headed`.
    pub rows: Vec<Vec<String>>,
    pub headed: bool,
}

/// Text that Markdown shows as it is: no markup, HTML, link or mention comes of it.
fn plain(text: &str) -> String {
    let escaped = escape(text).into_owned();
    let letters: Vec<char> = escaped.chars().collect();
    let spell = |(at, letter): (usize, &char)| {
        let within_word = at > 0
            && letters[at - 1].is_alphanumeric()
            && letters.get(at + 1).is_some_and(|next| next.is_alphanumeric());
        match letter {
            '_' if within_word => "_".into(),
            '<' | '>' | '&' => format!("&{};", ["lt", "gt", "amp"]["<>&".find(*letter).unwrap_or(2)]),
            // A zero-width space keeps these from becoming a mention or a link.
            '@' | '#' => format!("{letter}&#8203;"),
            ':' if letters.get(at + 1) == Some(&'/') => ":&#8203;".into(),
            '.' if letters[..at].ends_with(&['w', 'w', 'w']) => "&#8203;.".into(),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '!' => format!("\\{letter}"),
            _ => letter.to_string(),
        }
    };
    letters.iter().enumerate().map(spell).collect()
}

impl Outline {
    pub fn text(&self) -> String {
        let mut text = format!("{}: {}\n", self.tone.paint(self.verdict), escape(&self.summary));
        text.extend(self.alarms.iter().map(|alarm| format!("\n{}\n", escape(alarm))));
        for section in &self.sections {
            text += &format!("\n{}\n{}", Tone::Plain.paint(section.title), table("  ", &section.rows));
        }
        text
    }

    pub fn markdown(&self) -> String {
        // The backticks of a message only mark names. Those of a value are its own.
        let prose = |text: &str| plain(&text.replace('`', ""));
        let mut text = format!("**{}**: {}\n", self.verdict, plain(&self.summary));
        text.extend(self.alarms.iter().map(|alarm| format!("\n> {}\n", prose(alarm))));
        for Section { title, rows, headed } in &self.sections {
            let mut rows = rows.clone();
            rows.splice(..0, (!headed).then(|| vec![String::new(); 2]));
            let cell = |cell: &String| if *headed { plain(cell) } else { prose(cell) };
            let line = |row: &Vec<String>| format!("| {} |\n", Vec::from_iter(row.iter().map(cell)).join(" | "));
            let body: String = rows[1..].iter().map(line).collect();
            text += &format!("\n### {title}\n\n{}{}|\n{body}", line(&rows[0]), "| --- ".repeat(rows[0].len()));
        }
        text
    }
}
