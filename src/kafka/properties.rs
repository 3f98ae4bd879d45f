//! The file of `--kafka-config`: the client's own properties, a `name=value` a line.
//!
//! Any value may be a secret, and so may a line that is no property. So a message gives a line's number, and never more
//! of it than a name.

use std::path::Path;

use crate::base::diagnostic::{Diagnostic, Doing, Result};

/// The properties on which it rests that each message counts once. They are not the user's to set.
pub const FIXED: [(&str, &str); 7] = [
    ("allow.auto.create.topics", "false"),
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "false"),
    ("isolation.level", "read_committed"),
    ("statistics.interval.ms", "500"),
];
/// `--kafka` gives these.
const BROKERS: [&str; 2] = ["bootstrap.servers", "metadata.broker.list"];
/// A property whose name has one of these words holds a secret.
const SECRET_WORDS: [&str; 5] = ["password", "passphrase", "secret", "pem", "config"];

#[derive(Clone, Default)]
pub struct Properties(Vec<Property>);

#[derive(Clone)]
pub struct Property {
    pub name: String,
    pub value: String,
    /// Its file and line.
    pub place: String,
}

fn is_name(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "._".contains(c);
    !text.is_empty() && text.chars().all(is_allowed)
}

impl Properties {
    pub fn read(path: &Path, warnings: &mut Vec<Diagnostic>) -> Result<Properties> {
        let text = std::fs::read_to_string(path).doing(|| format!("read --kafka-config {}", path.display()))?;
        let mut properties = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            if line.is_empty() || line.starts_with(['#', '!']) {
                continue;
            }
            let place = format!("{}, line {number}", path.display());
            let Some((name, value)) = line.split_once('=').filter(|(name, _)| is_name(name.trim())) else {
                let error = Diagnostic::new(format!("{place}: expected a property, as in security.protocol=SASL_SSL"));
                return Err(error.help("write each on one line; give a key or a certificate as a file").into());
            };
            // The client takes a topic's properties with this before them too.
            let name = name.trim();
            let fixed = FIXED.iter().find(|(own, _)| *own == name.trim_start_matches("topic."));
            match fixed {
                Some((_, own)) if *own == value.trim() => {}
                Some((name, own)) => {
                    let warning = Diagnostic::new(format!("{place}: `{name}` is ignored, and stays {own}"));
                    warnings.push(warning.note("the server needs that to count each message once"));
                }
                None if BROKERS.contains(&name) || (name == "group.id" && value.trim().is_empty()) => {}
                None => properties.push(Property { name: name.into(), value: value.trim().into(), place }),
            }
        }
        Ok(Properties(properties))
    }

    pub fn each(&self) -> impl Iterator<Item = &Property> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.each().filter(|property| property.name == name).last().map(|property| &*property.value)
    }

    /// What the client or a broker has said, fit to be shown.
    pub fn without_secrets(&self, text: &str) -> String {
        let is_secret = |property: &&Property| SECRET_WORDS.iter().any(|word| property.name.contains(word));
        let secrets = self.each().filter(is_secret).filter(|property| !property.value.is_empty());
        secrets.fold(text.into(), |text, property| text.replace(&property.value, "…"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, warnings: &mut Vec<Diagnostic>) -> Result<Properties> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Properties::read(file.path(), warnings)
    }

    #[test]
    fn a_file_cannot_change_how_offsets_are_kept() {
        let mut warnings = Vec::new();
        let text =
            "\u{feff}# ours\r\nsasl.password = a=b \r\n\r\ntopic.auto.offset.reset=latest\r\nenable.auto.commit=false";
        let properties = read(text, &mut warnings).unwrap();
        assert!(properties.each().map(|own| (&*own.name, &*own.value)).eq([("sasl.password", "a=b")]));
        assert!(matches!(&warnings[..], [only] if only.message.contains("line 4: `auto.offset.reset` is ignored")));
        assert_eq!(properties.without_secrets("a=b is wrong"), "… is wrong");
    }

    #[test]
    fn a_line_that_is_no_property_is_not_quoted() {
        for line in ["Hunter2", "SHVudGVyMg==", "sasl.password Hunter2"] {
            let error = read(line, &mut Vec::new()).err().unwrap().to_string();
            assert!(error.ends_with("line 1: expected a property, as in security.protocol=SASL_SSL\n"), "{error}");
        }
    }
}
