//! Calls that make, capture and launch graphs.
//!
//! A graph's work is queued in one stream, in an order that respects every dependency. That is
//! one of the ways in which hardware may run it.

use std::collections::{HashMap, HashSet};

use super::{Call, Result, Status, require};
use crate::gpu::sim::streams::{StreamId, Work};
use crate::gpu::sim::wire::Words;

/// The most launches, copies and the like in a graph. Each child graph can double them.
const MAX_WORK: usize = 1 << 20;

#[derive(Clone)]
pub struct Node {
    pub handle: u64,
    pub work: Vec<Work>,
    /// The nodes that this node depends on.
    pub after: Vec<u64>,
}

#[derive(Clone, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
}

impl Graph {
    /// Adds a node that depends on the newest one.
    pub fn append(&mut self, handle: u64, work: Work) {
        let after = self.nodes.last().map(|last| last.handle).into_iter().collect();
        self.nodes.push(Node { handle, work: vec![work], after });
    }

    pub fn node(&mut self, handle: u64) -> Result<&mut Node> {
        self.nodes.iter_mut().find(|node| node.handle == handle).ok_or(Status::InvalidValue)
    }

    /// All the graph's work in an order in which it can run; an error if it has a cycle.
    pub fn work(&self) -> Result<Vec<Work>> {
        let size: usize = self.nodes.iter().map(|node| node.work.len()).sum();
        require(size <= MAX_WORK, Status::OutOfMemory)?;
        let (mut done, mut work) = (HashSet::new(), Vec::new());
        while done.len() < self.nodes.len() {
            let before = done.len();
            for node in &self.nodes {
                if node.after.iter().all(|other| done.contains(other)) && done.insert(node.handle) {
                    work.extend_from_slice(&node.work);
                }
            }
            require(done.len() > before, Status::InvalidValue)?;
        }
        Ok(work)
    }
}

#[derive(Default)]
pub struct Graphs {
    /// The graphs by handle, whether being captured, complete or instantiated.
    all: HashMap<u64, Graph>,
    captures: HashMap<StreamId, Capture>,
}

#[derive(Clone, Copy)]
struct Capture {
    graph: u64,
    /// Whether the capture began in this stream, and so may end there.
    is_origin: bool,
}

impl Graphs {
    /// The graph that a stream is capturing, with its handle.
    pub fn capturing(&mut self, stream: StreamId) -> Option<(u64, &mut Graph)> {
        let graph = self.captures.get(&stream)?.graph;
        Some((graph, self.all.get_mut(&graph)?))
    }

    /// The graph that a node was made in. Its copies, which have the same nodes, came later.
    pub fn home_of(&self, node: u64) -> Result<u64> {
        let has_it = |graph: &Graph| graph.nodes.iter().any(|other| other.handle == node);
        let graphs = self.all.iter().filter(|(handle, graph)| **handle < node && has_it(graph));
        graphs.map(|(handle, _)| *handle).min().ok_or(Status::InvalidValue)
    }

    /// Draws a stream into a capture, because it waits for one of its events.
    pub fn join(&mut self, stream: StreamId, graph: u64) -> Result {
        require(self.captures.values().any(|other| other.graph == graph), Status::CapturedEvent)?;
        let capture = self.captures.entry(stream).or_insert(Capture { graph, is_origin: false });
        require(capture.graph == graph, Status::StreamCaptureMerge)
    }
}

impl Call<'_> {
    pub(super) fn graph_call(&mut self, [a, b, c, d, ..]: Words) -> Option<Result> {
        Some(match self.name {
            "hipStreamBeginCapture" => self.begin_capture(a),
            "hipStreamEndCapture" => self.end_capture(a, b),
            "hipStreamIsCapturing" => self.capture_info(a, b, 0),
            "hipStreamGetCaptureInfo" => self.capture_info(a, b, c),
            "hipGraphCreate" => self.new_graph(a, Graph::default()),
            "hipGraphInstantiate" | "hipGraphInstantiateWithFlags" => {
                self.runnable(b).and_then(|graph| self.new_graph(a, graph))
            }
            "hipGraphClone" => self.clone_graph(a, b),
            "hipGraphExecUpdate" => self.runnable(b).and_then(|graph| {
                *self.graph(a)? = graph;
                self.store32(d, 0)
            }),
            "hipGraphUpload" => self.graph(a).map(drop),
            "hipGraphLaunch" => (self.graph(a).and_then(|graph| graph.work()))
                .and_then(|all| all.into_iter().try_for_each(|work| self.enqueue(b, work))),
            "hipGraphDestroy" | "hipGraphExecDestroy" => {
                self.runtime.graphs.all.remove(&a).map(drop).ok_or(Status::InvalidValue)
            }
            _ => return None,
        })
    }

    pub(super) fn is_capturing(&mut self, handle: u64) -> bool {
        self.node_work.is_some()
            || self.stream(handle).is_ok_and(|id| self.runtime.graphs.captures.contains_key(&id))
    }

    pub(super) fn graph(&mut self, handle: u64) -> Result<&mut Graph> {
        self.runtime.graphs.all.get_mut(&handle).ok_or(Status::InvalidValue)
    }

    /// A copy of a graph that has no cycle.
    fn runnable(&mut self, handle: u64) -> Result<Graph> {
        let graph = self.graph(handle)?;
        graph.work().map(|_| graph.clone())
    }

    fn new_graph(&mut self, out: u64, graph: Graph) -> Result {
        let handle = self.new_handle();
        self.store64(out, handle)?;
        self.runtime.graphs.all.insert(handle, graph);
        Ok(())
    }

    /// Unlike an instantiated graph, a clone has nodes of its own.
    fn clone_graph(&mut self, out: u64, original: u64) -> Result {
        let mut graph = self.graph(original)?.clone();
        let handle = self.new_handle();
        self.store64(out, handle)?;
        let renamed: HashMap<_, _> =
            graph.nodes.iter().map(|node| (node.handle, self.new_handle())).collect();
        for node in &mut graph.nodes {
            node.after.iter_mut().chain([&mut node.handle]).for_each(|old| *old = renamed[old]);
        }
        self.runtime.graphs.all.insert(handle, graph);
        Ok(())
    }

    fn begin_capture(&mut self, handle: u64) -> Result {
        let stream = self.stream(handle)?;
        require(stream != StreamId::NULL, Status::StreamCaptureUnsupported)?;
        require(!self.is_capturing(handle), Status::IllegalState)?;
        let graph = self.new_handle();
        self.runtime.graphs.all.insert(graph, Graph::default());
        self.runtime.graphs.captures.insert(stream, Capture { graph, is_origin: true });
        Ok(())
    }

    fn end_capture(&mut self, handle: u64, out: u64) -> Result {
        let stream = self.stream(handle)?;
        let captures = &mut self.runtime.graphs.captures;
        let Capture { graph, is_origin } = *captures.get(&stream).ok_or(Status::IllegalState)?;
        require(is_origin, Status::StreamCaptureUnmatched)?;
        captures.retain(|_, capture| capture.graph != graph);
        self.store64(out, graph)
    }

    fn capture_info(&mut self, handle: u64, status_out: u64, id_out: u64) -> Result {
        let stream = self.stream(handle)?;
        let graph = self.runtime.graphs.capturing(stream).map(|(graph, _)| graph);
        self.offer64(id_out, graph.unwrap_or(0));
        self.store32(status_out, graph.is_some().into())
    }
}
