//! Calls that build a graph node by node, and that change its nodes.

use super::copy::When;
use super::graph::Node;
use super::{Call, Result, Status, require};
use crate::gpu::sim::streams::Work;
use crate::gpu::sim::wire::Words;

/// The most nodes that one call may name or be told of.
const MAX_LISTED: u64 = 2048;
/// The kinds of node, as the name of each call that adds one ends.
const KINDS: [&str; 9] = [
    "EmptyNode",
    "KernelNode",
    "HostNode",
    "ChildGraphNode",
    "MemsetNode",
    "MemcpyNode",
    "MemcpyNode1D",
    "MemcpyNodeToSymbol",
    "MemcpyNodeFromSymbol",
];

impl Call<'_> {
    pub(super) fn node_call(&mut self, words: Words) -> Option<Result> {
        let [a, b, c, d, ..] = words;
        let name = self.name.strip_prefix("hipGraph")?;
        let known = |kind: &str| KINDS.into_iter().find(|known| *known == kind);
        Some(match name {
            "AddDependencies" => self.add_dependencies(a, b, c, d),
            "GetNodes" => self.list_nodes(a, b, c, |_| true),
            "GetRootNodes" => self.list_nodes(a, b, c, |node| node.after.is_empty()),
            _ if name.contains("SetParams") => {
                let kind = name.replace("SetParams", "");
                match kind.strip_prefix("Exec") {
                    Some(kind) => self.set_node(a, b, known(kind)?, &words[2..]),
                    None => {
                        let (kind, graph) = (known(&kind)?, self.runtime.graphs.home_of(a));
                        graph.and_then(|graph| self.set_node(graph, a, kind, &words[1..]))
                    }
                }
            }
            _ => self.add_node(known(name.strip_prefix("Add")?)?, words),
        })
    }

    fn add_node(&mut self, kind: &str, words: Words) -> Result {
        let [out, graph, dependencies, count, parameters @ ..] = words;
        let after = self.load_nodes(graph, dependencies, count)?;
        let node = Node { handle: self.new_handle(), work: self.work(kind, &parameters)?, after };
        self.store64(out, node.handle)?;
        self.graph(graph)?.nodes.push(node);
        Ok(())
    }

    fn set_node(&mut self, graph: u64, node: u64, kind: &str, parameters: &[u64]) -> Result {
        self.graph(graph)?.node(node)?.work = self.work(kind, parameters)?;
        Ok(())
    }

    /// What a node does, which is what the matching call would put in a stream.
    fn work(&mut self, kind: &str, parameters: &[u64]) -> Result<Vec<Work>> {
        let &[a, b, c, d, e] = parameters.first_chunk().ok_or(Status::InvalidValue)?;
        let later = When::Later(0);
        self.node_work = Some(Vec::new());
        match kind {
            "KernelNode" => self.launch_described(a)?,
            "HostNode" => {
                let [function, data] = self.load(a)?;
                self.add_callback(0, function, [data, 0, 0])?;
            }
            "ChildGraphNode" => return self.graph(a)?.work(),
            "MemsetNode" => self.fill_described(a, later)?,
            "MemcpyNode" => self.copy_3d(a, later)?,
            "MemcpyNode1D" => self.copy_bytes(a, b, c, d, later)?,
            "MemcpyNodeToSymbol" => {
                let to = self.in_symbol(a, d, c)?;
                self.copy_bytes(to, b, c, e, later)?;
            }
            "MemcpyNodeFromSymbol" => {
                let from = self.in_symbol(b, d, c)?;
                self.copy_bytes(a, from, c, e, later)?;
            }
            _ => {}
        }
        Ok(self.node_work.take().unwrap_or_default())
    }

    /// An array of nodes, which must all be the graph's.
    fn load_nodes(&mut self, graph: u64, array: u64, count: u64) -> Result<Vec<u64>> {
        require(count <= MAX_LISTED, Status::InvalidValue)?;
        let node = |index: u64| {
            let [handle] = self.load(array.wrapping_add(8 * index))?;
            self.graph(graph)?.node(handle).map(|_| handle)
        };
        (0..count).map(node).collect()
    }

    fn add_dependencies(&mut self, graph: u64, from: u64, to: u64, count: u64) -> Result {
        let (from, to) = (self.load_nodes(graph, from, count)?, self.load_nodes(graph, to, count)?);
        for (first, second) in from.into_iter().zip(to) {
            self.graph(graph)?.node(second)?.after.push(first);
        }
        Ok(())
    }

    /// Lists some of a graph's nodes, or with no array only counts them.
    fn list_nodes(&mut self, graph: u64, out: u64, count: u64, keep: fn(&Node) -> bool) -> Result {
        let nodes = self.graph(graph)?.nodes.iter().filter(|node| keep(node));
        let mut handles: Vec<_> = nodes.map(|node| node.handle.to_le_bytes()).collect();
        if out != 0 {
            let [room] = self.load(count)?;
            handles.truncate(room as usize);
            if handles.len() as u64 > MAX_LISTED {
                return Err(
                    self.unsupported(&format!("listing over {MAX_LISTED} nodes of a graph"))
                );
            }
            self.store(out, handles.as_flattened())?;
        }
        self.store64(count, handles.len() as u64)
    }
}
