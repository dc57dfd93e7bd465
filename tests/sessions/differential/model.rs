//! Interprets a kernel's source, to learn every state that each of its threads goes through.

use std::collections::BTreeMap;

use super::source::{Action, Block, Expression, Source};

/// The kernel's first argument, which points to its results.
pub const OUT: &str = "out";

/// A work-item, by its flat indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread {
    pub block: usize,
    pub index: usize,
}

#[derive(Clone)]
pub struct Frame<'a> {
    pub function: &'a str,
    pub line: usize,
    /// The index of this call in [`Trace::results`].
    pub call: usize,
    /// The variables that are in scope and assigned.
    pub variables: Vec<(&'a str, Vec<f64>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Before a statement, where a breakpoint on its line stops.
    Start,
    /// Elsewhere that a step may stop: at a brace, in a loop's header, or after a call.
    Between,
    /// Inside a line, where only a thread that was interrupted can be.
    Inside,
}

/// One state of a thread. Consecutive moments differ in the value of one variable at most.
pub struct Moment<'a> {
    /// The kernel's comes first.
    pub frames: Vec<Frame<'a>>,
    pub phase: Phase,
    pub barriers_passed: usize,
}

impl<'a> Moment<'a> {
    pub fn innermost(&self) -> &Frame<'a> {
        self.frames.last().unwrap()
    }
}

#[derive(Default)]
pub struct Trace<'a> {
    pub moments: Vec<Moment<'a>>,
    /// What each call returns.
    pub results: Vec<f64>,
}

/// A write to shared memory.
#[derive(PartialEq)]
pub struct Store {
    pub barriers_passed: usize,
    pub thread: Thread,
    /// The first of the thread's moments that comes after the write.
    pub moment: usize,
    pub value: f64,
}

/// The writes to each cell, in order, by block, array and index. Only one thread may write to a cell.
type Stores<'a> = BTreeMap<(usize, &'a str, usize), Vec<Store>>;

pub struct Model<'a> {
    pub source: &'a Source,
    pub stores: Stores<'a>,
    /// The sum of the kernel's results, which the program prints.
    pub sum: f64,
}

impl<'a> Model<'a> {
    /// Runs the threads one after another, each reading what the last round wrote before its
    /// barrier, until a round changes nothing.
    pub fn new(source: &'a Source) -> Self {
        let mut model = Self { source, stores: Stores::new(), sum: 0.0 };
        loop {
            let (mut stores, mut sum) = (Stores::new(), 0.0);
            for block in 0..source.grid.iter().product() {
                for index in 0..source.block.iter().product() {
                    let run = Run::complete(&model, Thread { block, index }, None);
                    sum += run.output;
                    stores.extend(run.stores);
                }
            }
            if stores == model.stores {
                return Self { source, stores, sum };
            }
            model.stores = stores;
        }
    }

    pub fn trace(&self, thread: Thread) -> Trace<'a> {
        let run = Run::complete(self, thread, Some(vec![]));
        Trace { moments: run.moments.unwrap(), results: run.results }
    }
}

pub fn coordinates(index: usize, [x, y, _]: [usize; 3]) -> [usize; 3] {
    [index % x, index / x % y, index / x / y]
}

pub fn flat([x, y, z]: [usize; 3], size: [usize; 3]) -> usize {
    (z * size[1] + y) * size[0] + x
}

/// One thread's execution.
struct Run<'m, 'a> {
    model: &'m Model<'a>,
    thread: Thread,
    frames: Vec<Frame<'a>>,
    barriers_passed: usize,
    /// Kept only for a trace.
    moments: Option<Vec<Moment<'a>>>,
    moment_count: usize,
    results: Vec<f64>,
    stores: Stores<'a>,
    output: f64,
}

impl<'m, 'a> Run<'m, 'a> {
    fn complete(model: &'m Model<'a>, thread: Thread, moments: Option<Vec<Moment<'a>>>) -> Self {
        let mut run = Self {
            model,
            thread,
            frames: vec![],
            barriers_passed: 0,
            moments,
            moment_count: 0,
            results: vec![],
            stores: Stores::new(),
            output: 0.0,
        };
        run.call(&model.source.kernel, &model.source.arguments);
        run
    }

    fn frame(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().unwrap()
    }

    fn pass(&mut self, line: usize, phase: Phase) {
        self.frame().line = line;
        self.moment_count += 1;
        if let Some(moments) = &mut self.moments {
            let (frames, barriers_passed) = (self.frames.clone(), self.barriers_passed);
            moments.push(Moment { frames, phase, barriers_passed });
        }
    }

    fn call(&mut self, name: &'a str, arguments: &'a [Expression]) -> f64 {
        let function = &self.model.source.functions[name];
        let variables = (function.parameters.iter().zip(arguments))
            .filter(|(name, _)| *name != OUT)
            .map(|(name, argument)| (name.as_str(), vec![self.evaluate(argument)]))
            .collect();
        let call = self.results.len();
        self.results.push(f64::NAN);
        self.frames.push(Frame { function: name, line: function.line, call, variables: vec![] });
        // The prologue puts the arguments in their places.
        self.pass(function.line, Phase::Inside);
        self.frame().variables = variables;
        self.pass(function.line, Phase::Between);
        self.block(&function.body);
        self.frames.pop();
        self.results[call]
    }

    fn block(&mut self, block: &'a Block) {
        let outer = self.frame().variables.len();
        for (line, action) in &block.statements {
            self.statement(*line, action);
        }
        self.pass(block.closing_line, Phase::Between);
        self.frame().variables.truncate(outer);
    }

    fn statement(&mut self, line: usize, action: &'a Action) {
        self.pass(line, Phase::Start);
        let calls = self.results.len();
        match action {
            Action::Set(name, values) => {
                let values = values.iter().map(|value| self.evaluate(value)).collect();
                self.set(name, values);
            }
            Action::SetElement(name, index, value) => {
                let (index, value) = (self.evaluate(index) as usize, self.evaluate(value));
                self.set_element(name, index, value);
            }
            Action::If(condition, then, otherwise) => {
                return self.branch(line, condition, then, otherwise.as_ref());
            }
            Action::For(name, condition, body) => return self.repeat(line, name, condition, body),
            Action::Barrier => self.barriers_passed += 1,
            Action::Return(value) => {
                let (value, call) = (self.evaluate(value), self.frame().call);
                self.results[call] = value;
            }
        }
        self.pass(line, if self.results.len() > calls { Phase::Between } else { Phase::Inside });
    }

    /// The code that parts and joins the lanes may have the line of the `if` or of any of its braces.
    fn branch(
        &mut self,
        line: usize,
        condition: &'a Expression,
        then: &'a Block,
        otherwise: Option<&'a Block>,
    ) {
        let is_true = self.evaluate(condition) != 0.0;
        for (block, is_taken) in [(Some(then), is_true), (otherwise, !is_true)] {
            let Some(block) = block else { break };
            if is_taken {
                self.block(block);
            } else {
                // nvcc has the lanes that skip a block wait at the end of its last line.
                self.pass(block.closing_line - 1, Phase::Inside);
                self.pass(block.closing_line, Phase::Between);
            }
            self.pass(line, Phase::Between);
        }
    }

    fn repeat(
        &mut self,
        line: usize,
        counter: &'a str,
        condition: &'a Expression,
        body: &'a Block,
    ) {
        for count in 0.. {
            self.set(counter, vec![f64::from(count)]);
            self.pass(line, Phase::Between);
            if self.evaluate(condition) == 0.0 {
                break;
            }
            self.block(body);
            self.pass(line, Phase::Between);
        }
        self.frame().variables.pop();
        self.pass(body.closing_line, Phase::Between);
    }

    fn local(&mut self, name: &str) -> Option<&mut Vec<f64>> {
        self.frame().variables.iter_mut().find(|(own, _)| *own == name).map(|(_, values)| values)
    }

    fn set(&mut self, name: &'a str, values: Vec<f64>) {
        match self.local(name) {
            Some(own) => *own = values,
            None => self.frame().variables.push((name, values)),
        }
    }

    fn set_element(&mut self, name: &'a str, index: usize, value: f64) {
        if name == OUT {
            self.output += value;
        } else if let Some(values) = self.local(name) {
            values[index] = value;
        } else {
            let Self { barriers_passed, thread, moment_count: moment, .. } = *self;
            let store = Store { barriers_passed, thread, moment, value };
            self.stores.entry((thread.block, name, index)).or_default().push(store);
        }
    }

    fn element(&mut self, name: &'a str, index: usize) -> f64 {
        if let Some(values) = self.local(name) {
            return values[index];
        }
        let stores = self.model.stores.get(&(self.thread.block, name, index));
        let last =
            stores.into_iter().flatten().rfind(|it| it.barriers_passed < self.barriers_passed);
        last.map_or(0.0, |store| store.value)
    }

    fn evaluate(&mut self, expression: &'a Expression) -> f64 {
        match expression {
            Expression::Number(number) => *number,
            Expression::Name(name) => match name.split_once('.') {
                Some((vector, axis)) => self.built_in(vector)["xyz".find(axis).unwrap()] as f64,
                None => self.local(name).unwrap()[0],
            },
            Expression::Element(name, index) => {
                let index = self.evaluate(index) as usize;
                self.element(name, index)
            }
            Expression::Call(name, arguments) => {
                let (result, line) = (self.call(name, arguments), self.frame().line);
                self.pass(line, Phase::Between);
                result
            }
            Expression::Binary(operator, left, right) => {
                let (left, right) = (self.evaluate(left), self.evaluate(right));
                match operator.as_str() {
                    "+" => left + right,
                    "-" => left - right,
                    "*" => left * right,
                    "%" => left % right,
                    "<" => f64::from(left < right),
                    ">" => f64::from(left > right),
                    _ => f64::from(left == right),
                }
            }
        }
    }

    fn built_in(&self, name: &str) -> [usize; 3] {
        let source = self.model.source;
        match name {
            "threadIdx" => coordinates(self.thread.index, source.block),
            "blockIdx" => coordinates(self.thread.block, source.grid),
            "blockDim" => source.block,
            "gridDim" => source.grid,
            _ => panic!("the model knows no `{name}`"),
        }
    }
}
