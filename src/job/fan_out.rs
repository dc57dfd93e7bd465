//! Asks every rank the same question at once, on this node and on the others.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use serde::de::DeserializeOwned;

use super::control_socket::{Refusal, Request, Server};
use super::records::Record;
use super::remote::{self, Node, Via};
use super::stacks::{self, Sample, Stacks};
use super::{Choice, Rank, State};
use crate::host::limits;

/// How many other nodes are asked at a time. Each costs a process here.
const MAX_NODES_AT_ONCE: usize = 64;
/// An age that no job reaches, so that an older record of a node that cannot be asked has outlived
/// its server.
const MAX_JOB_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

/// What a rank has said.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    #[serde(flatten)]
    pub rank: Rank,
    /// Why the rank has said nothing.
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

pub struct FanOut<'a> {
    pub choice: Choice,
    pub wants_stacks: bool,
    pub is_local: bool,
    pub via: Via,
    pub timeout: Duration,
    /// Hears how many ranks have answered.
    pub progress: &'a (dyn Fn(usize) + Sync),
}

#[derive(Default)]
pub struct Replies {
    /// The ranks' answers, in order of job and rank.
    pub answers: Vec<Answer>,
    /// Nodes that may have ranks of which there is no record, and why they cannot be asked.
    pub silent_nodes: Vec<(String, String)>,
}

/// A node to ask, with the records that lead there.
pub type RemoteNodes = BTreeMap<Node, Vec<Record>>;

/// Each server's answer to a request. Only so many are asked at once that descriptors suffice.
fn ask<T: DeserializeOwned>(
    servers: &[Server],
    request: Request,
    limit: Duration,
) -> impl Iterator<Item = Result<T, Refusal>> {
    /// Those that are asked last get this long, even if a silent server has used up the time.
    const MIN_TIME: Duration = Duration::from_secs(1);
    let at_once = (limits::descriptor_limit() / 4).clamp(1, 1024) as usize;
    let end = Instant::now() + limit;
    servers.chunks(at_once).flat_map(move |servers| {
        let calls = Vec::from_iter(servers.iter().map(|server| server.call(request)));
        let deadline = end.max(Instant::now() + MIN_TIME.min(limit));
        calls.into_iter().map(move |call| call?.answer(deadline))
    })
}

impl FanOut<'_> {
    pub fn run(&self) -> Replies {
        let (servers, heard) = (Server::all(), AtomicUsize::new(0));
        let hear = |count| (self.progress)(heard.fetch_add(count, Relaxed) + count);
        let remote_nodes =
            if self.is_local { RemoteNodes::new() } else { self.remote_nodes(&servers) };
        let neighbours = self.neighbours(&servers);
        let mut replies = std::thread::scope(|scope| {
            let elsewhere = scope.spawn(|| self.ask_nodes(remote_nodes, &hear));
            let here = self.collect(&neighbours, &hear);
            let elsewhere = elsewhere.join().unwrap_or_default();
            Replies { answers: [here, elsewhere.answers].concat(), ..elsewhere }
        });
        let mut seen = HashSet::new();
        replies
            .answers
            .sort_by_key(|Answer { rank, error, .. }| (rank.launch(), rank.rank, error.is_some()));
        replies
            .answers
            .retain(|answer| seen.insert((answer.rank.server.clone(), answer.rank.rank)));
        replies
    }

    /// The chosen ranks on this node. One that does not answer is known only by its record.
    pub fn neighbours(&self, servers: &[Server]) -> Vec<(Server, Answer)> {
        let records = std::cell::LazyCell::new(Record::all);
        let listen = |(server, answer): (&Server, Result<Rank, Refusal>)| {
            let answer = match answer {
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
        // The rest of the time is for their stacks.
        let answers = ask(servers, Request::Status, self.timeout / 4);
        servers.iter().zip(answers).filter_map(listen).collect()
    }

    /// Adds the ranks' stacks to their answers, if those are wanted.
    fn collect(&self, neighbours: &[(Server, Answer)], hear: &dyn Fn(usize)) -> Vec<Answer> {
        let is_due = |answer: &Answer| self.wants_stacks && answer.error.is_none();
        let due = neighbours.iter().filter(|(_, answer)| is_due(answer));
        let due = Vec::from_iter(due.map(|(server, _)| server.clone()));
        let mut samples = ask(&due, Request::Stacks, self.timeout / 2);
        let listen = |answer: Answer| match is_due(&answer).then(|| samples.next()).flatten() {
            Some(Ok::<Sample, _>(sample)) => {
                hear(1);
                Answer { stacks: Some(stacks::name(sample, &answer.rank)), ..answer }
            }
            Some(Err(refusal)) => Answer::silence(answer.rank, refusal),
            None => answer,
        };
        neighbours.iter().map(|(_, answer)| answer.clone()).map(listen).collect()
    }

    /// The other nodes that may have chosen ranks. Records that are surely stale are removed.
    pub fn remote_nodes(&self, servers: &[Server]) -> RemoteNodes {
        let deadline = Instant::now() + self.timeout / 4;
        let jobs = std::cell::LazyCell::new(|| remote::slurm_jobs(deadline));
        let (mut remote_nodes, records) = (RemoteNodes::new(), Record::all());
        // A server may have started since the list was made.
        let now = std::cell::LazyCell::new(Server::all);
        let recorded: BTreeSet<_> = records.iter().map(|record| record.rank.job.clone()).collect();
        for record in records {
            let is_among =
                |servers: &[Server]| servers.iter().any(|server| server.name == record.rank.server);
            if is_among(servers)
                || (!self.choice.covers(&record.rank) && !record.is_from_here())
                || is_among(&now)
            {
                continue;
            }
            let has_ended =
                |jobs: &Vec<(String, String)>| jobs.iter().all(|(job, _)| *job != record.rank.job);
            if record.is_from_here()
                || record.age() > MAX_JOB_AGE
                || (record.rank.slurm && jobs.as_ref().is_some_and(has_ended))
            {
                record.remove();
            } else {
                remote_nodes.entry(Node::of(&record.rank, self.via)).or_default().push(record);
            }
        }
        // Without a shared or writable home there are no records, but Slurm knows the nodes.
        let chosen = self.choice.job.as_deref().map(|job| job.split('.').next().unwrap_or(job));
        let is_recorded = |job| recorded.iter().any(|known| known.split('.').next() == Some(job));
        if chosen.map_or(!recorded.is_empty(), is_recorded) {
            return remote_nodes;
        }
        for (job, list) in
            jobs.iter().flatten().filter(|(job, _)| chosen.is_none_or(|it| it == job))
        {
            for node in remote::slurm_nodes(job, list, deadline) {
                remote_nodes
                    .entry(Node { job: node.job.filter(|_| self.via != Via::Ssh), ..node })
                    .or_default();
            }
        }
        remote_nodes
    }

    fn ask_nodes(&self, remote_nodes: RemoteNodes, hear: &(dyn Fn(usize) + Sync)) -> Replies {
        let (workers, queue) =
            (remote_nodes.len().min(MAX_NODES_AT_ONCE), Mutex::new(remote_nodes.into_iter()));
        let replies = Mutex::new(Replies::default());
        let work = || {
            while let Some((node, records)) = queue.lock().ok().and_then(|mut queue| queue.next()) {
                let result = self.ask_node(&node);
                let Ok(mut replies) = replies.lock() else { return };
                match result {
                    Ok(answers) => {
                        let is_gone = |record: &&Record| {
                            answers.iter().all(|a| a.rank.server != record.rank.server)
                        };
                        records.iter().filter(is_gone).for_each(Record::remove);
                        hear(answers.iter().filter(|answer| answer.stacks.is_some()).count());
                        replies.answers.extend(
                            answers.into_iter().filter(|answer| self.choice.covers(&answer.rank)),
                        );
                    }
                    Err(why) if records.is_empty() => replies.silent_nodes.push((node.name, why)),
                    Err(why) => replies.answers.extend(
                        records.into_iter().map(|record| Answer::silence(record.rank, &why)),
                    ),
                }
            }
        };
        std::thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(work)));
        replies.into_inner().unwrap_or_default()
    }

    fn ask_node(&self, node: &Node) -> Result<Vec<Answer>, String> {
        let subcommand = if self.wants_stacks { "stacks" } else { "ps" };
        let mut arguments = [subcommand, "--json", "--this-node"].map(String::from).to_vec();
        arguments.push(format!("--timeout={}ms", self.timeout.as_millis()));
        arguments.extend(self.choice.job.iter().map(|job| format!("--job={job}")));
        let text = remote::output(node.command(&arguments), Instant::now() + self.timeout)?;
        // A login may print anything first.
        let answers = text.lines().find_map(|line| serde_json::from_str(line.trim()).ok());
        answers.ok_or_else(|| "its wavestub gave no answer that this one understands".into())
    }
}
