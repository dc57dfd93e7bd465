//! Interactive sessions with real gdb, for what a transcript cannot say.

mod attaching;
mod calls;
mod core_dumps;
mod damage;
mod dap;
mod differential;
mod doctor;
mod doubles;
mod expressions;
mod frameworks;
mod frontends;
mod interrupt;
mod lanes;
mod layers;
mod lifecycle;
mod lldb;
mod manual;
mod mi;
mod model;
mod nvidia;
mod nvidia_faults;
mod reverse;
mod scale;
mod slow_links;
mod snapshots;
#[path = "../support/mod.rs"]
mod support;
mod use_cases;
mod views;
mod vscode;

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
        core_dumps::SESSIONS,
    ]
    .concat();
    let pairs = with_every_gdb
        .iter()
        .flat_map(|session| clients.iter().map(move |client| (session, client)))
        .chain(
            scale::SESSIONS
                .iter()
                .chain(slow_links::SESSIONS)
                .chain(use_cases::SESSIONS)
                .chain(frameworks::SESSIONS)
                .chain(attaching::SESSIONS)
                .chain(damage::SESSIONS)
                .chain(differential::SESSIONS)
                .chain(model::SESSIONS)
                .chain(snapshots::SESSIONS)
                .chain(doctor::SESSIONS)
                .chain(doubles::SESSIONS)
                .chain(layers::SESSIONS)
                .chain(lldb::SESSIONS)
                .chain(nvidia::SESSIONS)
                .chain(nvidia_faults::SESSIONS)
                .map(|session| (session, &clients[0])),
        );
    let with_xml = clients.iter().filter(|client| !client.name.starts_with("conda"));
    let mut with_dap = Vec::from_iter(clients.iter().filter(|client| dap::can_be_used(client)));
    if with_dap.is_empty() {
        // Its sessions are then counted as skipped.
        with_dap.push(&clients[0]);
    }
    let pairs = pairs
        .chain(sampled(mi::SAMPLED, clients.iter().collect()))
        .chain(sampled(calls::SESSIONS, clients.iter().collect()))
        .chain(sampled(expressions::SESSIONS, clients.iter().collect()))
        .chain(sampled(lanes::SESSIONS, with_xml.clone().collect()))
        .chain(sampled(reverse::SESSIONS, with_xml.clone().collect()))
        .chain(sampled(views::SESSIONS, with_xml.clone().collect()))
        .chain(sampled(vscode::SESSIONS, with_xml.collect()))
        .chain(sampled(dap::SESSIONS, with_dap));
    let trials = pairs.map(|(&(name, session), client)| {
        let name = format!("{}/{}", name.trim_start_matches("sessions::"), client.name);
        let client = client.clone();
        trial::trial(name, move || session(&client))
    });
    trial::run(trials.chain(manual::trials()).collect())
}

/// Gives each session one of `clients`, or in a thorough test all of them.
fn sampled<'a>(
    sessions: &'a [Session],
    clients: Vec<&'a Client>,
) -> impl Iterator<Item = (&'a Session, &'a Client)> {
    sessions.iter().flat_map(move |session| {
        settings::sample(&clients, session.0).into_iter().map(move |client| (session, client))
    })
}

/// Builds a source of `tests/programs`.
fn debuggee(source: &str) -> Result<Debuggee, Skip> {
    Debuggee::to_run(&Program::new(source))
}
