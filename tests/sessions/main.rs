//! Interactive sessions with real gdb, for what a transcript cannot say.

mod amd;
mod doctor;
mod frontends;
mod interrupt;
mod lifecycle;
mod mi;
mod nvidia;
mod nvidia_faults;
mod scale;
mod snapshots;
#[path = "../support/mod.rs"]
mod support;

use support::client::Client;
use support::program::Program;
use support::server::Debuggee;
use support::settings;
use support::trial::{self, Outcome, Skip};

type Session = (&'static str, fn(&Client) -> Outcome);

fn main() {
    let clients = Client::all();
    let with_every_gdb = [
        frontends::SESSIONS,
        interrupt::SESSIONS,
        lifecycle::SESSIONS,
        mi::SESSIONS,
        snapshots::SAMPLES,
    ]
    .concat();
    let pairs = with_every_gdb
        .iter()
        .flat_map(|session| clients.iter().map(move |client| (session, client)))
        .chain(
            scale::SESSIONS
                .iter()
                .chain(amd::SESSIONS)
                .chain(snapshots::SESSIONS)
                .chain(doctor::SESSIONS)
                .chain(nvidia::SESSIONS)
                .chain(nvidia_faults::SESSIONS)
                .map(|session| (session, &clients[0])),
        );
    let trials = pairs.map(|(&(name, session), client)| {
        let name = format!("{}/{}", name.trim_start_matches("sessions::"), client.name);
        let client = client.clone();
        trial::trial(name, move || session(&client))
    });
    trial::run(trials.collect())
}

/// Builds a source of `tests/programs`.
fn debuggee(source: &str) -> Result<Debuggee, Skip> {
    let debuggee = Debuggee::new(&Program::new(source))?;
    if settings::build_only() {
        return Err(Skip("built only".into()));
    }
    Ok(debuggee)
}
