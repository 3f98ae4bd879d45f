//! `serve`: the one command that reads the clock.

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use anyhow::Context;

use super::console::{self, Bar, Stdout};
use super::process::Background;
use super::saver::Saver;
use super::{args, process};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::job;
use crate::kafka::{Address, Properties};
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
fn token(file: Option<&Path>) -> anyhow::Result<Option<String>> {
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

/// Mistakes in the properties show before any history is read.
fn kafka_address(brokers: String, file: Option<&Path>, warnings: &mut Vec<Diagnostic>) -> Result<Address> {
    let properties = file.map(|file| Properties::read(file, warnings)).transpose()?.unwrap_or_default();
    Address::new(brokers, properties)
}

pub fn run(arguments: args::Serve, stdout: &mut Stdout, warnings: &mut Vec<Diagnostic>) -> anyhow::Result<()> {
    let args::Serve { spec, journal, state, overrides, data_dir, kafka, kafka_config, .. } = arguments;
    let listener = Listener::bind(&arguments.listen, token(arguments.token_file.as_deref())?)?;
    let kafka = kafka.map(|brokers| kafka_address(brokers, kafka_config.as_deref(), warnings)).transpose()?;
    let warn = |warning| console::tell(&report::diagnostic::warnings(&[warning]));
    let options = Options {
        clock: (!arguments.replay).then_some(read_clocks),
        max_delay: arguments.max_delay,
        kafka_clock: kafka.is_some().then_some(read_clocks),
        strict_requests: arguments.strict_requests,
        log_rows: job::serve::LOG_ROWS,
        tuning: Default::default(),
        warn,
    };
    let request = Request { spec, overrides, data_dir, state: state.into(), ..Request::default() };
    let has_state = request.state.is_some();
    let served = job::serve::Served::new(request, &journal, options)?.starting_kafka(arguments.kafka_start);
    let service = &*Box::leak(served.start(&Bar::new(true), warnings)?.into());
    warnings.drain(..).for_each(warn);
    let consumer = kafka.as_ref().map(|address| served.consume(service, address)).transpose()?;
    let saver = has_state.then(|| Saver::start(served, warn)).transpose()?;
    let stop = Stop::default();
    process::stop_gently({
        let stop = stop.clone();
        move || stop.ask()
    });

    let mut greeting = format!("Listening on http://{}\n", listener.address);
    if let Some((address, consumer)) = kafka.as_ref().zip(consumer.as_ref()) {
        let group = address.properties.get("group.id").unwrap_or(consumer.group());
        greeting += &format!("Consuming from {} as the group {group}\n", address.brokers);
    }
    // A server is of use even if nobody reads this.
    drop(stdout.write_all(greeting.as_bytes()).and_then(|()| stdout.flush()));
    stdout.closed = false;

    let consuming = consumer.map(|consumer| {
        let stop = stop.clone();
        Background::start("consumes Kafka", move || _ = stop.unless_done(|| consumer.run(|| stop.is_asked())))
    });
    let consuming = consuming.transpose()?;
    stop.unless_done(|| listener.serve(service, &stop));
    if let Some(consuming) = consuming {
        consuming.wait();
    }
    stop.outcome()?;
    service.finish()?;
    if let Some(saver) = saver {
        saver.finish();
    }
    Ok(())
}
