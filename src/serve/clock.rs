//! The time of day, held against the monotonic clock.
//!
//! Stamps never go back, so one reading from the far future would make every later event too old. The difference
//! between the two clocks is constant unless the time of day is set, or the machine is suspended. When it jumps, the
//! server goes on by the monotonic clock, and follows the jump only once it has lasted. So a glitch leaves no trace in
//! the stamps, and a real correction is followed late.

use crate::base::diagnostic::Diagnostic;
use crate::time::{self, MINUTE, SECOND};

/// A step of up to this is followed at once.
const TOLERANCE: i64 = SECOND;
/// A jump must last as long as it is large, or else this long.
const LONGEST_TRIAL: i64 = 10 * MINUTE;

/// Both of the machine's clocks at one moment, in microseconds.
#[derive(Clone, Copy)]
pub struct Reading {
    pub wall: i64,
    /// From any origin.
    pub monotonic: i64,
}

pub struct Clock {
    read: fn() -> Reading,
    warn: fn(Diagnostic),
    /// What is added to the monotonic clock to give the time.
    offset: i64,
    /// A jump that is neither over nor followed yet.
    trial: Option<Trial>,
    /// The time of day as it was last read.
    pub wall: i64,
    pub jumps: u64,
}

struct Trial {
    offset: i64,
    /// By the monotonic clock.
    since: i64,
}

fn is_near(a: i64, b: i64) -> bool {
    (a - b).abs() <= TOLERANCE
}

fn trial_length(jump: i64) -> i64 {
    jump.abs().min(LONGEST_TRIAL)
}

/// `2d ahead`.
fn described(jump: i64) -> String {
    format!("{} {}", time::lasting(jump.abs()), if jump > 0 { "ahead" } else { "back" })
}

impl Clock {
    /// The first reading is trusted, since there is nothing to hold it against.
    pub fn start(read: fn() -> Reading, warn: fn(Diagnostic)) -> Clock {
        let Reading { wall, monotonic } = read();
        Clock { read, warn, offset: wall - monotonic, trial: None, wall, jumps: 0 }
    }

    /// The time that the server goes by. It goes back when a jump back is followed.
    pub fn now(&mut self) -> i64 {
        let Reading { wall, monotonic } = (self.read)();
        let offset = wall - monotonic;
        let jump = offset - self.offset;
        self.wall = wall;
        match self.trial.take() {
            None if is_near(offset, self.offset) => self.offset = offset,
            None => self.start_trial(offset, monotonic),
            Some(_) if is_near(offset, self.offset) => {
                (self.warn)(Diagnostic::new("the time of day is back in step, and its jump changed no stamp"));
                self.offset = offset;
            }
            Some(trial) if !is_near(offset, trial.offset) => self.start_trial(offset, monotonic),
            Some(trial) if monotonic - trial.since >= trial_length(jump) => {
                self.tell_of_following(jump);
                self.offset = offset;
            }
            Some(trial) => self.trial = Some(Trial { offset, ..trial }),
        }
        monotonic + self.offset
    }

    fn start_trial(&mut self, offset: i64, since: i64) {
        self.trial = Some(Trial { offset, since });
        self.jumps += 1;
        self.tell_of_jump(offset - self.offset);
    }

    fn tell_of_jump(&self, jump: i64) {
        let message = format!("the time of day jumped {}, to {}", described(jump), time::show(self.wall));
        let length = time::lasting(trial_length(jump));
        let warning = Diagnostic::new(message)
            .note(format!("stamps go on by the monotonic clock, and follow the jump if it lasts {length}"))
            .help("if the new time is wrong, mend this machine's clock; if it is right, a restart follows it at once");
        (self.warn)(warning);
    }

    fn tell_of_following(&self, jump: i64) {
        let warning = Diagnostic::new(format!("the time of day has stayed {}, and is now followed", described(jump)));
        let waits = "stamps never go back, so they stand still until it has caught up with them";
        (self.warn)(if jump < 0 { warning.note(waits) } else { warning });
    }
}
