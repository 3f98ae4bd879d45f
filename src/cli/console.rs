//! The terminal: progress bars on stderr, and a stdout that knows when its reader has gone.

use std::io::{self, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressStyle};

use crate::base::printable::{escape, escape_but};
use crate::base::progress::Meter;

/// One bar that each step takes over. It draws only on a terminal, and leaves no trace.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(visible: bool) -> Bar {
        let style = ProgressStyle::with_template("{msg:24!} {wide_bar} {percent:>3}% {elapsed:>4}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        Bar(if visible { ProgressBar::no_length().with_style(style) } else { ProgressBar::hidden() })
    }
}

impl Meter for Bar {
    fn start(&self, step: &str, total: u64) {
        self.0.set_position(0);
        self.0.set_length(total);
        self.0.set_message(escape(step).into_owned());
    }

    fn advance(&self, units: u64) {
        self.0.inc(units);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

pub struct Stdout {
    pub is_terminal: bool,
    /// Whether the reader has closed the pipe, as `head` does. That is no failure.
    pub closed: bool,
}

impl Stdout {
    pub fn new() -> Stdout {
        Stdout { is_terminal: io::stdout().is_terminal(), closed: false }
    }

    /// Colours are kept only on a terminal.
    pub fn write_styled(&mut self, text: &str) -> io::Result<()> {
        let mut out = anstream::stdout();
        self.watch(out.write_all(text.as_bytes()).and_then(|()| out.flush()))
    }

    fn watch(&mut self, result: io::Result<()>) -> io::Result<()> {
        result.inspect_err(|error| self.closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

/// Each write must be whole characters.
impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match self.is_terminal {
            true => io::stdout().write_all(escape_but(&String::from_utf8_lossy(bytes), &['\n', '\t']).as_bytes()),
            false => io::stdout().write_all(bytes),
        };
        self.watch(written).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.watch(io::stdout().flush())
    }
}

/// Colours are kept only on a terminal. If stderr cannot be written, there is nowhere left to say so.
pub fn tell(text: &str) {
    let _ = anstream::stderr().write_all(crate::storage::without_passwords(text).as_bytes());
}
