//! A sheet of an Excel workbook. It is written out as CSV, and so has its header, its types and its rejects as that would.

use std::fmt::Write as _;
use std::io::BufReader;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use super::blocks::count_lines;
use super::columnar::decoding;
use crate::base::diagnostic::{Diagnostic, Doing, Result, Topic, grouped, listed};
use crate::log::Lines;
use crate::series::BytesWriter;
use crate::source::files::{DataFile, archive};
use crate::spec::sql::fold_case;
use crate::spec::{Format, Reading};
use crate::storage::Handle;

/// The parts other than sheets, above all the shared strings, are held in memory.
const MOST_HELD_BYTES: u64 = 128 << 20;
/// From the first cell to the last row and column that hold anything.
const MOST_CELLS: u64 = 1 << 28;

/// A formula that a library wrote has no value until a spreadsheet saves it. Like an error cell, that is no null.
const NOT_CALCULATED: &str = "#FORMULA NEVER CALCULATED";

type Workbook = Xlsx<BufReader<Box<dyn Handle>>>;

pub struct Sheet {
    pub text: DataFile,
    /// After each row with line breaks in its cells: the next row's line in the text, and the breaks so far.
    breaks: Vec<Breaks>,
}

struct Breaks {
    line: u64,
    so_far: u64,
}

struct Cell<'a> {
    row: u32,
    column: u32,
    value: &'a DataRef<'a>,
}

/// Inflates every part once, so that none can turn out larger than the archive says.
fn open(file: &DataFile) -> Result<Workbook> {
    let name = file.name();
    let entries = archive::entries(file.open()?, file.stat.bytes, &name)?;
    let held: u64 = entries.iter().filter(|entry| is_held(&entry.name)).map(|entry| entry.bytes).sum();
    if held > MOST_HELD_BYTES {
        let error = format!("the strings and styles of {name} take {} bytes, past the limit of 128 MiB", grouped(held));
        return Err(Diagnostic::new(error).help("save the sheet as CSV").into());
    }
    for entry in &entries {
        let inflated = entry.stream(file.open()?).and_then(|mut bytes| std::io::copy(&mut bytes, &mut std::io::sink()));
        inflated.doing(|| format!("read {name}"))?;
    }
    let handle = file.open()?;
    decoding(file, || Xlsx::new(BufReader::new(handle)))
}

fn is_held(part: &std::path::Path) -> bool {
    let name = part.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    ["sharedstrings", "styles", "workbook"].iter().any(|start| name.starts_with(start))
}

/// Calls `each` with the cells that hold anything, for as long as it says so.
fn for_cells(
    workbook: &mut Workbook,
    file: &DataFile,
    sheet: &str,
    mut each: impl FnMut(Cell<'_>) -> bool,
) -> Result<()> {
    decoding(file, || {
        let mut cells = workbook.worksheet_cells_reader(sheet)?;
        let not_calculated = DataRef::SharedString(NOT_CALCULATED);
        while let Some(cell) = cells.next_cell_with_formula_metadata()? {
            let (row, column) = cell.pos;
            let value = match (&cell.value, &cell.formula) {
                (DataRef::Empty, None) => continue,
                (DataRef::Empty, Some(_)) => &not_calculated,
                (value, _) => value,
            };
            if !each(Cell { row, column, value }) {
                break;
            }
        }
        Ok::<_, calamine::XlsxError>(())
    })
}

/// The sheet that is named, or else the only one that shows anything.
fn choose(workbook: &mut Workbook, file: &DataFile, named: Option<&str>) -> Result<String> {
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let names = Vec::from_iter(sheets.iter().map(|sheet| sheet.name.clone()));
    let all = format!("it has {}", listed(&names));
    if let Some(named) = named {
        let error =
            || Diagnostic::new(format!("{} has no sheet `{named}`", file.name())).note(all).suggest(named, &names);
        return Ok(names.iter().find(|name| fold_case(name) == fold_case(named)).ok_or_else(error)?.clone());
    }
    let mut filled = Vec::new();
    for sheet in sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        for_cells(workbook, file, &sheet.name, |_| {
            filled.push(&sheet.name);
            false
        })?;
    }
    match filled[..] {
        [only] => Ok(only.clone()),
        [] => Ok(names.first().ok_or_else(|| Diagnostic::new(format!("{} has no sheet", file.name())))?.clone()),
        [first, ..] => {
            let line = format!("sheet = {}", toml::Value::from(first.as_str()));
            let error = Diagnostic::new(format!("{} has several sheets, so `sheet` must name one", file.name()));
            Err(error.note(all).help(format!("for the first, set {line}")).about(Topic::LacksOption(line)).into())
        }
    }
}

fn has_time_of_day(moment: &ExcelDateTime) -> bool {
    !matches!(moment.to_ymd_hms_milli(), (_, _, _, 0, 0, 0, 0))
}

/// `is_of_times` says whether any date in its column has a time of day, so that midnight is a time too.
fn write_cell(value: &DataRef<'_>, is_of_times: bool, decimal: Option<u8>, out: &mut String) -> std::fmt::Result {
    let quoted = |text: &str, out: &mut String| write!(out, "\"{}\"", text.replace('"', "\"\""));
    let number = |x: f64, out: &mut String| match decimal {
        Some(b',') => quoted(&x.to_string().replace('.', ","), out),
        _ => write!(out, "{x}"),
    };
    match value {
        DataRef::Empty => Ok(()),
        DataRef::Int(n) => write!(out, "{n}"),
        DataRef::Float(x) => number(*x, out),
        DataRef::Bool(flag) => write!(out, "{flag}"),
        DataRef::Error(error) => write!(out, "{error}"),
        DataRef::SharedString(text) => quoted(text, out),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => quoted(text, out),
        DataRef::DateTime(length) if length.is_duration() => {
            number((length.as_f64() * 86_400_000.0).round() / 1000.0, out)
        }
        // Excel has no such dates.
        DataRef::DateTime(serial) if !(0.0..2_958_466.0).contains(&serial.as_f64()) => number(serial.as_f64(), out),
        DataRef::DateTime(moment) => {
            let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
            let fraction = if milli > 0 { format!(".{milli:03}") } else { String::new() };
            let date = format!("{year:04}-{month:02}-{day:02}");
            let clock = format!("{hour:02}:{minute:02}:{second:02}{fraction}");
            match is_of_times {
                _ if moment.as_f64() < 1.0 => out.write_str(&clock),
                true => write!(out, "{date}T{clock}"),
                false => out.write_str(&date),
            }
        }
    }
}

/// What a first pass over a sheet finds.
#[derive(Default)]
struct Shape {
    rows: u64,
    /// For each column, whether it has a date with a time of day.
    has_times: Vec<bool>,
    /// The place of the last cell.
    last: Option<(u32, u32)>,
    is_disordered: bool,
}

impl Shape {
    fn of(workbook: &mut Workbook, file: &DataFile, sheet: &str) -> Result<Shape> {
        let mut shape = Shape::default();
        let mut cells = 0;
        for_cells(workbook, file, sheet, |Cell { row, column, value }| {
            shape.is_disordered |= shape.last.replace((row, column)) >= Some((row, column));
            shape.rows = u64::from(row) + 1;
            let width = shape.has_times.len().max(column as usize + 1);
            cells = shape.rows * width as u64;
            if cells <= MOST_CELLS {
                shape.has_times.resize(width, false);
                shape.has_times[column as usize] |=
                    matches!(value, DataRef::DateTime(moment) if has_time_of_day(moment));
            }
            cells <= MOST_CELLS && !shape.is_disordered
        })?;
        let problem = match shape.is_disordered {
            true => "has its cells out of order".into(),
            false if cells > MOST_CELLS => format!("spans over {} cells, which is the limit", grouped(MOST_CELLS)),
            false => return Ok(shape),
        };
        let error = Diagnostic::new(format!("the sheet `{sheet}` of {} {problem}", file.name()));
        Err(error.help("clear any stray cells, and save it again, or as CSV").into())
    }
}

impl Sheet {
    pub fn read(file: &DataFile, reading: &Reading) -> Result<Sheet> {
        let mut workbook = open(file)?;
        let sheet = choose(&mut workbook, file, reading.sheet.as_deref())?;
        let shape = Shape::of(&mut workbook, file, &sheet)?;
        let mut writer = SheetWriter { width: shape.has_times.len() as u32, ..SheetWriter::default() };
        for_cells(&mut workbook, file, &sheet, |Cell { row, column, value }| {
            writer.move_to(row, column);
            write_cell(value, shape.has_times[column as usize], reading.decimal, &mut writer.line).is_ok()
        })?;
        writer.move_to(shape.rows as u32, 0);
        Ok(Sheet { text: file.converted(writer.text.finish(), Format::Csv), breaks: writer.breaks })
    }

    /// The rows of the sheet that some lines of its text start.
    pub fn rows_of(&self, lines: &Lines) -> Lines {
        let mut rows = Lines::default();
        for line in (0..lines.len()).map(|row| lines.get(row)) {
            let before = self.breaks[..self.breaks.partition_point(|breaks| breaks.line <= line)].last();
            rows.push(line - before.map_or(0, |breaks| breaks.so_far));
        }
        rows
    }
}

#[derive(Default)]
struct SheetWriter {
    width: u32,
    row: u32,
    column: u32,
    /// The row so far.
    line: String,
    text: BytesWriter,
    breaks: Vec<Breaks>,
}

impl SheetWriter {
    fn move_to(&mut self, row: u32, column: u32) {
        while self.row < row {
            if !self.line.is_empty() {
                self.line.extend((self.column + 1..self.width).map(|_| ','));
            }
            self.row += 1;
            let own = count_lines(self.line.as_bytes());
            if own > 0 {
                let so_far = own + self.breaks.last().map_or(0, |breaks| breaks.so_far);
                self.breaks.push(Breaks { line: u64::from(self.row) + 1 + so_far, so_far });
            }
            self.line.push('\n');
            self.text.push(self.line.as_bytes());
            self.line.clear();
            self.column = 0;
        }
        self.line.extend((self.column..column).map(|_| ','));
        self.column = column;
    }
}
