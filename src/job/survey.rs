//! Asks every rank the same question at once, on this node and on the others.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::door::{Call, Refusal, Request, Server};
use super::records::Record;
use super::remote::{self, Node, Via};
use super::stacks::{Sample, Stacks, Symbols};
use super::{Choice, Rank, State};

/// How many other nodes are asked at a time. Each costs a process here.
const FAN_OUT: usize = 64;
/// No job runs this long, so a record of a node that cannot be asked has outlived its server.
const LONGEST_JOB: Duration = Duration::from_secs(30 * 24 * 3600);

/// What a rank has said.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    #[serde(flatten)]
    pub rank: Rank,
    /// Why it has said nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stacks: Option<Stacks>,
}

impl Answer {
    fn silence(rank: Rank, why: impl ToString) -> Self {
        Self {
            rank: Rank { state: State::Unreachable, ..rank },
            error: Some(why.to_string()),
            stacks: None,
        }
    }
}

pub struct Survey<'a> {
    pub choice: Choice,
    pub wants_stacks: bool,
    pub is_local: bool,
    pub via: Via,
    pub patience: Duration,
    /// Hears how many ranks have answered.
    pub progress: &'a (dyn Fn(usize) + Sync),
}

#[derive(Default)]
pub struct Findings {
    /// In order of job and rank.
    pub answers: Vec<Answer>,
    /// Nodes that may have ranks of which there is no record, and why they cannot be asked.
    pub silent_nodes: Vec<(String, String)>,
}

/// A node to ask, with the records that lead there.
pub type Leads = BTreeMap<Node, Vec<Record>>;

impl Survey<'_> {
    pub fn run(&self) -> Findings {
        let (servers, heard) = (Server::all(), AtomicUsize::new(0));
        let hear = |count| (self.progress)(heard.fetch_add(count, Relaxed) + count);
        let leads = if self.is_local { Leads::new() } else { self.leads(&servers) };
        // A server in a container is reached by a fork, which must come before there are threads.
        let calls = self.call(&servers);
        let mut findings = std::thread::scope(|scope| {
            let elsewhere = scope.spawn(|| self.ask_nodes(leads, &hear));
            let here = self.collect(calls, &hear);
            let elsewhere = elsewhere.join().unwrap_or_default();
            Findings { answers: [here, elsewhere.answers].concat(), ..elsewhere }
        });
        let mut seen = HashSet::new();
        findings
            .answers
            .sort_by_key(|Answer { rank, error, .. }| (rank.launch(), rank.rank, error.is_some()));
        findings
            .answers
            .retain(|answer| seen.insert((answer.rank.server.clone(), answer.rank.rank)));
        findings
    }

    /// The chosen ranks on this node. One that does not answer is known only by its record.
    pub fn neighbours(&self, servers: &[Server]) -> Vec<(Server, Answer)> {
        let calls: Vec<_> = servers.iter().map(|server| server.call(Request::Status)).collect();
        // The rest of the time is for their stacks.
        let deadline = Instant::now() + self.patience / 4;
        let records = std::cell::LazyCell::new(Record::all);
        let listen = |(server, call): (&Server, Result<Call, Refusal>)| {
            let answer = match call.and_then(|mut call| call.answer(deadline)) {
                Ok(mut rank) => {
                    server.localize(&mut rank);
                    Answer { rank, error: None, stacks: None }
                }
                Err(refusal) => {
                    Server::at(server.pid)?;
                    let recorded = records
                        .iter()
                        .map(|record| &record.rank)
                        .find(|rank| rank.server == server.name);
                    Answer::silence(
                        recorded
                            .cloned()
                            .unwrap_or_else(|| Rank::identify(&server.name, |_| None, &[])),
                        refusal,
                    )
                }
            };
            self.choice.covers(&answer.rank).then(|| (server.clone(), answer))
        };
        servers.iter().zip(calls).filter_map(listen).collect()
    }

    fn call(&self, servers: &[Server]) -> Vec<(Answer, Option<Result<Call, Refusal>>)> {
        let call = |(server, answer): (Server, Answer)| {
            let is_due = self.wants_stacks && answer.error.is_none();
            (answer, is_due.then(|| server.call(Request::Stacks)))
        };
        self.neighbours(servers).into_iter().map(call).collect()
    }

    fn collect(
        &self,
        calls: Vec<(Answer, Option<Result<Call, Refusal>>)>,
        hear: &dyn Fn(usize),
    ) -> Vec<Answer> {
        let (deadline, mut symbols) = (Instant::now() + self.patience / 2, Symbols::default());
        let listen = |(answer, call): (Answer, Option<Result<Call, Refusal>>)| {
            let Some(call) = call else { return answer };
            match call.and_then(|mut call| call.answer::<Sample>(deadline)) {
                Ok(sample) => {
                    hear(1);
                    Answer { stacks: Some(symbols.name(sample, &answer.rank)), ..answer }
                }
                Err(refusal) => Answer::silence(answer.rank, refusal),
            }
        };
        calls.into_iter().map(listen).collect()
    }

    /// The other nodes that may have chosen ranks. Records that are surely stale are removed.
    pub fn leads(&self, servers: &[Server]) -> Leads {
        let deadline = Instant::now() + self.patience / 4;
        let jobs = std::cell::LazyCell::new(|| remote::slurm_jobs(deadline));
        let (mut leads, records) = (Leads::new(), Record::all());
        // A server may have started since the list was made.
        let now = std::cell::LazyCell::new(Server::all);
        let recorded: BTreeSet<_> = records.iter().map(|record| record.rank.job.clone()).collect();
        for record in records {
            let is_among =
                |servers: &[Server]| servers.iter().any(|server| server.name == record.rank.server);
            if is_among(servers)
                || !self.choice.covers(&record.rank) && !record.is_from_here()
                || is_among(&now)
            {
                continue;
            }
            let has_ended =
                |jobs: &Vec<(String, String)>| jobs.iter().all(|(job, _)| *job != record.rank.job);
            if record.is_from_here()
                || record.age() > LONGEST_JOB
                || record.rank.slurm && jobs.as_ref().is_some_and(has_ended)
            {
                record.remove();
            } else {
                leads.entry(Node::of(&record.rank, self.via)).or_default().push(record);
            }
        }
        // Without a shared or writable home there are no records, but Slurm knows the nodes.
        let chosen = self.choice.job.as_deref().map(|job| job.split('.').next().unwrap_or(job));
        let is_recorded = |job| recorded.iter().any(|known| known.split('.').next() == Some(job));
        if chosen.map_or(!recorded.is_empty(), is_recorded) {
            return leads;
        }
        for (job, list) in
            jobs.iter().flatten().filter(|(job, _)| chosen.is_none_or(|it| it == job))
        {
            for node in remote::slurm_nodes(job, list, deadline) {
                leads
                    .entry(Node { job: node.job.filter(|_| self.via != Via::Ssh), ..node })
                    .or_default();
            }
        }
        leads
    }

    fn ask_nodes(&self, leads: Leads, hear: &(dyn Fn(usize) + Sync)) -> Findings {
        let (workers, queue) = (leads.len().min(FAN_OUT), Mutex::new(leads.into_iter()));
        let findings = Mutex::new(Findings::default());
        let work = || {
            while let Some((node, records)) = queue.lock().ok().and_then(|mut queue| queue.next()) {
                let result = self.ask_node(&node);
                let Ok(mut findings) = findings.lock() else { return };
                match result {
                    Ok(answers) => {
                        let is_gone = |record: &&Record| {
                            answers.iter().all(|a| a.rank.server != record.rank.server)
                        };
                        records.iter().filter(is_gone).for_each(Record::remove);
                        hear(answers.iter().filter(|answer| answer.stacks.is_some()).count());
                        findings.answers.extend(
                            answers.into_iter().filter(|answer| self.choice.covers(&answer.rank)),
                        );
                    }
                    Err(why) if records.is_empty() => findings.silent_nodes.push((node.name, why)),
                    Err(why) => findings.answers.extend(
                        records.into_iter().map(|record| Answer::silence(record.rank, &why)),
                    ),
                }
            }
        };
        std::thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(work)));
        findings.into_inner().unwrap_or_default()
    }

    fn ask_node(&self, node: &Node) -> Result<Vec<Answer>, String> {
        let subcommand = if self.wants_stacks { "stacks" } else { "ps" };
        let mut arguments = [subcommand, "--json", "--this-node"].map(String::from).to_vec();
        arguments.push(format!("--timeout={}ms", self.patience.as_millis()));
        arguments.extend(self.choice.job.iter().map(|job| format!("--job={job}")));
        let text = remote::output(node.command(&arguments), Instant::now() + self.patience)?;
        // A login may print anything first.
        let answers = text.lines().find_map(|line| serde_json::from_str(line.trim()).ok());
        answers.ok_or_else(|| "its wavestub gave no answer that this one understands".into())
    }
}
