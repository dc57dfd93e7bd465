//! What the debugger must know to see the end of each launch, copy and fill. That takes the place of
//! watchpoints on a device that has none.

/// The functions by which a program gives work to a device. All return zero for success.
#[derive(Debug)]
pub struct Queues {
    /// How the names of the files begin that may have the functions.
    pub libraries: &'static [&'static str],
    /// What a function of this name does, if it gives work or waits for some.
    pub submission: fn(&str) -> Option<Submission>,
    /// The ways to learn a kernel's symbol from its handle, to be tried in turn.
    pub naming: &'static [Naming],
    /// The queues that a program has without making them. The first waits for the others.
    pub built_in: &'static [u64],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Submission {
    pub kind: WorkKind,
    pub queue: Argument,
    /// The queue that a null handle stands for.
    pub default_queue: u64,
    /// Which argument is the kernel's handle.
    pub kernel: Option<usize>,
    pub completion: Completion,
    pub extent: Extent,
}

/// How much is known to be done once a function's work is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Queue,
    Device,
    /// Only what came before some event.
    Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkKind {
    Launch,
    /// Any number of launches and copies that were recorded before, under the interface's name for that.
    Batch(&'static str),
    Copy,
    Fill,
    /// Whatever was given earlier. A function of this kind only waits.
    Earlier,
}

/// Where a function is given a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Absent,
    Word(usize),
    /// At an offset in what an argument points to.
    Field(usize, u64),
}

/// How to find out that a queue has done all that it has been given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Callback {
        /// `(queue, int *answer)`: whether the queue only records its work.
        is_recording: &'static str,
        /// The queue for which that need not be asked.
        never_records: u64,
        /// `(queue, function, argument)`: has the queue call a function, and wait for its return.
        enqueue: &'static str,
        /// A function that does nothing, and that nothing else calls.
        idle: &'static str,
        /// `(to, from, size, queue)`: copies device memory to the host's stack, and waits for that.
        copy: &'static str,
    },
    /// `function(queue, nanoseconds)` waits, and gives `not_ready` if the time runs out. It fails if
    /// the queue only records its work.
    Wait { function: &'static str, not_ready: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// `(const char **name, kernel)`.
    Pointer(&'static str),
    /// `(kernel, size_t *size, char *name)`.
    Buffer(&'static str),
}
