//! Graphs that are made by stream capture.
//!
//! A graph is kept as a list. The order in which its work was captured respects every dependency,
//! so running it in that order is one of the ways that hardware may run it.

use std::collections::HashMap;

use super::{Call, Result, Status, require};
use crate::gpu::sim::streams::{StreamId, Work};
use crate::gpu::sim::wire::Words;

#[derive(Default)]
pub struct Graphs {
    /// By handle, whether being captured, complete or instantiated.
    all: HashMap<u64, Vec<Work>>,
    captures: HashMap<StreamId, Capture>,
}

#[derive(Clone, Copy)]
struct Capture {
    graph: u64,
    /// Whether the capture began in this stream, and so may end there.
    is_origin: bool,
}

impl Graphs {
    /// The handle and the work of the graph that a stream is capturing.
    pub fn capturing(&mut self, stream: StreamId) -> Option<(u64, &mut Vec<Work>)> {
        let graph = self.captures.get(&stream)?.graph;
        Some((graph, self.all.get_mut(&graph)?))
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
            "hipGraphInstantiate" | "hipGraphInstantiateWithFlags" | "hipGraphClone" => {
                self.graph(b).and_then(|work| self.new_graph(a, work))
            }
            "hipGraphExecUpdate" => self.graph(a).and(self.graph(b)).and_then(|work| {
                self.runtime.graphs.all.insert(a, work);
                self.store32(d, 0)
            }),
            "hipGraphUpload" => self.graph(a).map(drop),
            "hipGraphLaunch" => self
                .graph(a)
                .and_then(|all| all.into_iter().try_for_each(|work| self.enqueue(b, work))),
            "hipGraphDestroy" | "hipGraphExecDestroy" => {
                self.runtime.graphs.all.remove(&a).map(drop).ok_or(Status::InvalidValue)
            }
            _ => return None,
        })
    }

    pub(super) fn is_capturing(&mut self, handle: u64) -> bool {
        self.stream(handle).is_ok_and(|stream| self.runtime.graphs.captures.contains_key(&stream))
    }

    fn graph(&self, handle: u64) -> Result<Vec<Work>> {
        self.runtime.graphs.all.get(&handle).cloned().ok_or(Status::InvalidValue)
    }

    fn new_graph(&mut self, out: u64, work: Vec<Work>) -> Result {
        let handle = self.new_handle();
        self.store64(out, handle)?;
        self.runtime.graphs.all.insert(handle, work);
        Ok(())
    }

    fn begin_capture(&mut self, handle: u64) -> Result {
        let stream = self.stream(handle)?;
        require(stream != StreamId::NULL, Status::StreamCaptureUnsupported)?;
        require(!self.is_capturing(handle), Status::IllegalState)?;
        let graph = self.new_handle();
        self.runtime.graphs.all.insert(graph, Vec::new());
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
