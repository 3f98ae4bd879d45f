//! Tells a file's format: by the source's `format`, by its name, or for a pipe by its first bytes.

use std::io::Read;
use std::path::Path;

use serde::de::IgnoredAny;

use super::{Compression, DataFile};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::journal;
use crate::source::format::decoded;
use crate::spec::{Format, Reading};

/// So much of a file's start is looked at.
const HEAD_BYTES: u64 = 64 << 10;
const FEWEST_LINES: usize = 4;

/// A format that people have, and that cannot be read.
struct Refused {
    name: &'static str,
    extensions: &'static [&'static str],
    /// What its files start with.
    magic: &'static [u8],
    /// How to convert it.
    help: &'static str,
}

const REFUSED: [Refused; 7] = [
    Refused {
        name: "an Avro file",
        extensions: &["avro"],
        magic: b"Obj\x01",
        help: "convert it to Parquet: duckdb -c \"COPY (FROM read_avro('log.avro')) TO 'log.parquet'\"",
    },
    Refused {
        name: "an ORC file",
        extensions: &["orc"],
        magic: b"ORC",
        help: "convert it to Parquet, in Python: pyarrow.parquet.write_table(pyarrow.orc.read_table('log.orc'), 'log.parquet')",
    },
    Refused {
        name: "an SQLite database",
        extensions: &["sqlite", "sqlite3"],
        magic: b"SQLite format 3\0",
        help: "set path = \"-\", and pipe a table in: sqlite3 -header -csv log.db 'SELECT * FROM events' | backfold …",
    },
    Refused {
        name: "compressed with bzip2",
        extensions: &["bz2"],
        magic: b"BZh",
        help: "pack it with gzip or zstd: bzcat log.csv.bz2 | zstd > log.csv.zst",
    },
    Refused {
        name: "compressed with xz",
        extensions: &["xz"],
        magic: b"\xfd7zXZ\0",
        help: "pack it with gzip or zstd: xzcat log.csv.xz | zstd > log.csv.zst",
    },
    Refused {
        name: "a workbook of another kind than xlsx",
        extensions: &["xls", "xlsb", "ods"],
        magic: b"\xd0\xcf\x11\xe0",
        help: "save it as .xlsx or as CSV, with no password",
    },
    Refused {
        name: "an archive that is not a zip file of its own",
        extensions: &["tar", "tgz", "7z", "rar", "zip"],
        magic: b"PK\x03\x04",
        help: "unpack it; or, if it is a workbook, set format = \"xlsx\"",
    },
];

impl Refused {
    fn error(&self, file: &DataFile) -> Diagnostic {
        Diagnostic::new(format!("{} is {}, which cannot be read", file.name(), self.name)).help(self.help)
    }
}

/// A name's last extension before any for compression, in lower case.
fn extension(path: &Path) -> (String, Compression) {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (name, compression) = match name.rsplit_once('.') {
        Some((rest, "gz" | "gzip")) => (rest, Compression::Gzip),
        Some((rest, "zst" | "zstd")) => (rest, Compression::Zstd),
        _ => (&*name, Compression::None),
    };
    let extension =
        if name.ends_with(journal::SUFFIX) { Some(journal::SUFFIX) } else { name.rsplit_once('.').map(|own| own.1) };
    (extension.unwrap_or_default().into(), compression)
}

pub fn by_extension(path: &Path) -> (Option<Format>, Compression) {
    let (extension, compression) = extension(path);
    let format = match &*extension {
        journal::SUFFIX => Some(Format::Journal),
        "csv" | "tsv" | "txt" | "psv" => Some(Format::Csv),
        "jsonl" | "ndjson" | "json" => Some(Format::JsonLines),
        "parquet" | "parq" | "pq" => Some(Format::Parquet),
        "arrow" | "arrows" | "feather" | "ipc" => Some(Format::Arrow),
        "xml" => Some(Format::Xml),
        "xlsx" | "xlsm" => Some(Format::Xlsx),
        _ => None,
    };
    (format, compression)
}

/// A failure is left for the reader of the format to explain.
fn head(bytes: impl Read) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = bytes.take(HEAD_BYTES).read_to_end(&mut head);
    head
}

/// Sets a file's format and compression.
pub fn tell(file: &mut DataFile, reading: &Reading) -> Result<()> {
    let (named, compression) = by_extension(&file.path);
    file.compression = compression;
    if file.is_piped() {
        file.compression = match head(file.stream()?)[..] {
            [0x1f, 0x8b, ..] => Compression::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Compression::Zstd,
            _ => Compression::None,
        };
    }
    let (extension, _) = extension(&file.path);
    if let Some(refused) = REFUSED.iter().find(|refused| refused.extensions.contains(&&*extension))
        && (reading.format.is_none() || head(file.stream()?).starts_with(refused.magic))
    {
        return Err(refused.error(file).into());
    }
    // A journal stands beside logs of any format.
    let stated = reading.format.filter(|_| named != Some(Format::Journal));
    file.format = match stated.or(named) {
        Some(format) => format,
        None => by_content(file, reading)?,
    };
    if matches!(file.format, Format::JsonLines | Format::Json | Format::Xml) {
        let text = head(decoded(file, file.stream()?, reading.encoding)?);
        let after_skipped =
            text.splitn(reading.skip_rows as usize + 1, |byte| *byte == b'\n').last().unwrap_or_default();
        if file.format != Format::Xml {
            let is_lines = reading.record.is_none() && is_json_lines(after_skipped);
            file.format = if is_lines { Format::JsonLines } else { Format::Json };
        }
        let has_few_lines = memchr::memchr_iter(b'\n', &text).nth(FEWEST_LINES).is_none();
        file.is_minified = file.format != Format::JsonLines && text.len() as u64 == HEAD_BYTES && has_few_lines;
    }
    Ok(())
}

/// A pipe has no name to go by, and is CSV unless it starts as another format does. Any other file is refused.
fn by_content(file: &DataFile, reading: &Reading) -> Result<Format> {
    let bytes = head(file.unpacked(file.stream()?)?);
    let is_binary = bytes.contains(&0);
    if let Some(refused) = REFUSED.iter().find(|refused| is_binary && bytes.starts_with(refused.magic)) {
        return Err(refused.error(file).into());
    }
    if !file.is_piped() {
        let help = "set `format` to csv, json, jsonl, xml, xlsx, parquet or arrow; \
                    or, if this file is no log, narrow `path` with a pattern such as *.csv";
        return Err(Diagnostic::new(format!("the name of {} does not tell its format", file.name())).help(help).into());
    }
    let text = head(decoded(file, file.stream()?, reading.encoding)?);
    Ok(match text.trim_ascii_start() {
        _ if is_binary && bytes.starts_with(b"PAR1") => Format::Parquet,
        _ if bytes.starts_with(b"ARROW1\0") || bytes.starts_with(&[0xff; 4]) => Format::Arrow,
        [b'{' | b'[', ..] => Format::JsonLines,
        [b'<', ..] => Format::Xml,
        _ => Format::Csv,
    })
}

/// Whether JSON starts with an object that has a line to itself. So does a broken one, which is then only a reject.
fn is_json_lines(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    // Python writes these, and JSON lacks them.
    let head = String::from_utf8_lossy(head).replace("NaN", "0e0").replace("Infinity", "1e000000");
    let mut values = serde_json::Deserializer::from_str(&head).into_iter::<IgnoredAny>();
    let first_line = head.find(['\n', '\r']).unwrap_or(head.len());
    match values.next() {
        _ if head.starts_with('[') => false,
        Some(Ok(_)) if head.starts_with('{') => {
            head.get(values.byte_offset()..first_line).is_some_and(|rest| !rest.trim_start().starts_with('{'))
        }
        Some(Err(error)) if error.is_eof() => head[first_line..].trim().is_empty(),
        Some(_) | None => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_lines_unless_its_first_value_shares_a_line_or_spans_several() {
        for lines in ["", "{\"a\":1}", "{\"a\":NaN}\r\n{}", "{\"a\":1\n{\"a\":2}\n", "oops\n{}", "{\"a\":\"long"] {
            assert!(is_json_lines(lines.as_bytes()), "{lines}");
        }
        for document in [" [", "[{}]\n", "{}{}", "{} {}\n", "{\n\"a\": 1\n}", "{\n\"a\": [NaN, 2"] {
            assert!(!is_json_lines(document.as_bytes()), "{document}");
        }
    }
}
