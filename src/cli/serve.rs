//! `serve`: the one command that reads the clock and the environment.

use std::io::Write;
use std::sync::LazyLock;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use anyhow::Context;

use super::console::{self, Bar, Stdout};
use super::saver::Saver;
use super::{args, process};
use crate::base::diagnostic::Diagnostic;
use crate::job;
use crate::report;
use crate::serve::{Listener, Options, Reading, Stop};
use crate::workflow::Request;

const TOKEN: &str = "BACKFOLD_TOKEN";

#[expect(clippy::disallowed_methods, reason = "a stamp is the time of day, and is journaled")]
fn read_clocks() -> Reading {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    Reading {
        monotonic: ORIGIN.elapsed().as_micros() as i64,
        wall: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64),
    }
}

#[expect(clippy::disallowed_methods, reason = "no value depends on the token")]
fn token(file: Option<&std::path::Path>) -> anyhow::Result<Option<String>> {
    let (text, from) = match (file, std::env::var_os(TOKEN)) {
        (Some(file), _) => {
            let text = std::fs::read_to_string(file)
                .with_context(|| format!("cannot read the token in {}", file.display()))?;
            (text, file.display().to_string())
        }
        (None, Some(text)) => (text.to_string_lossy().into(), TOKEN.into()),
        (None, None) => return Ok(None),
    };
    let token = text.trim_start_matches('\u{feff}').trim();
    anyhow::ensure!(
        !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "{from} holds no token: expected one word of ASCII letters, digits and signs"
    );
    Ok(Some(token.into()))
}

pub fn run(arguments: args::Serve, stdout: &mut Stdout, warnings: &mut Vec<Diagnostic>) -> anyhow::Result<()> {
    let args::Serve { spec, journal, state, listen, token_file, replay, max_delay, overrides, data_dir } = arguments;
    let listener = Listener::bind(&listen, token(token_file.as_deref())?)?;
    let warn = |warning| console::tell(&report::diagnostic::warnings(&[warning]));
    let clock = (!replay).then_some(read_clocks as fn() -> Reading);
    let options = Options { clock, max_delay, log_rows: job::serve::LOG_ROWS, tuning: Default::default(), warn };
    let request = Request { spec, overrides, data_dir, state: state.into(), ..Request::default() };
    let has_state = request.state.is_some();
    let served = job::serve::Served::new(request, &journal, options)?;
    let service = served.start(&Bar::new(true), warnings)?;
    let saver = has_state.then(|| Saver::start(served, warn)).transpose()?;
    warnings.drain(..).for_each(warn);
    let stop = Stop::default();
    process::stop_gently({
        let stop = stop.clone();
        move || stop.ask()
    });
    // A server is of use even if nobody reads this.
    drop(writeln!(stdout, "Listening on http://{}", listener.address).and_then(|()| stdout.flush()));
    stdout.closed = false;
    listener.serve(service, stop)?;
    if let Some(saver) = saver {
        saver.finish();
    }
    Ok(())
}
