//! Parses the GPU code of the programs in `tests/programs/differential`.
//!
//! They keep to a small part of C, with one statement on each line: declarations with a value,
//! `=`, `if` and `else` with braces, `for (int N = 0; ...; N++)`, `__syncthreads()`, and a `return`
//! at a function's end. No name is used twice in a function, and arrays have one dimension. Every
//! number must be exact in its own type and in an `f64`, since the model knows no other type.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::vec::IntoIter;

use crate::support::process::pattern;

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 4] = [&["=="], &["<", ">"], &["+", "-"], &["*", "%"]];

pub enum Expression {
    Number(f64),
    Name(String),
    Element(String, Box<Expression>),
    Call(String, Vec<Expression>),
    Binary(String, Box<Expression>, Box<Expression>),
}

pub enum Action {
    /// Declares or assigns a variable. An array has several values.
    Set(String, Vec<Expression>),
    SetElement(String, Expression, Expression),
    If(Expression, Block, Option<Block>),
    For(String, Expression, Block),
    Barrier,
    Return(Expression),
}

pub struct Block {
    /// Each with its line.
    pub statements: Vec<(usize, Action)>,
    pub closing_line: usize,
}

pub struct Function {
    pub line: usize,
    pub parameters: Vec<String>,
    pub body: Block,
}

#[derive(Default)]
pub struct Source {
    pub functions: BTreeMap<String, Function>,
    pub shared_arrays: Vec<String>,
    /// The names that are declared as `float`.
    pub floats: Vec<String>,
    pub kernel: String,
    pub grid: [usize; 3],
    pub block: [usize; 3],
    /// The first is the pointer `out`.
    pub arguments: Vec<Expression>,
}

type Lines<'a> = dyn Iterator<Item = (usize, &'a str)> + 'a;

impl Source {
    pub fn parse(text: &str) -> Self {
        let float = pattern(r"float (\w+)").unwrap();
        let floats = float.captures_iter(text).map(|found| found[1].into()).collect();
        let mut source = Self { floats, ..Self::default() };
        let mut lines = (1..).zip(text.lines().map(str::trim));
        while let Some((line, text)) = lines.next() {
            if let Some([name, list]) = groups(r"^__(?:device|global)__ .* (\w+)\((.*)\) \{$", text)
            {
                let parameters = list.split(", ").map(last_word).collect();
                let (body, _) = source.block(&mut lines);
                source.functions.insert(name.into(), Function { line, parameters, body });
            } else if let Some([kernel, grid, block, list]) =
                groups(r"^(\w+)<<<dim3\((.*)\), dim3\((.*)\)>>>\((.*)\);$", text)
            {
                source.kernel = kernel.into();
                (source.grid, source.block) = (triple(grid), triple(block));
                source.arguments = expressions(list);
            }
        }
        source
    }

    /// Reads up to the closing brace, and also says whether `else` follows.
    fn block(&mut self, lines: &mut Lines) -> (Block, bool) {
        let mut statements = vec![];
        loop {
            let (line, text) = lines.next().expect("a closing brace");
            if text.starts_with('}') {
                return (Block { statements, closing_line: line }, text == "} else {");
            }
            match groups(r"^__shared__ int (\w+)\[\d+\];$", text) {
                Some([name]) => self.shared_arrays.push(name.into()),
                None => statements.push((line, self.action(text, lines))),
            }
        }
    }

    fn action(&mut self, text: &str, lines: &mut Lines) -> Action {
        if text == "__syncthreads();" {
            Action::Barrier
        } else if let Some([value]) = groups(r"^return (.*);$", text) {
            Action::Return(expression(value))
        } else if let Some([condition]) = groups(r"^if \((.*)\) \{$", text) {
            let (then, has_else) = self.block(lines);
            Action::If(expression(condition), then, has_else.then(|| self.block(lines).0))
        } else if let Some([name, condition]) =
            groups(r"^for \(int (\w+) = 0; (.*); \w+\+\+\) \{$", text)
        {
            Action::For(name.into(), expression(condition), self.block(lines).0)
        } else if let Some([name, list]) = groups(r"^int (\w+)\[\d+\] = \{(.*)\};$", text) {
            Action::Set(name.into(), expressions(list))
        } else if let Some([name, index, value]) = groups(r"^(\w+)\[(.*)\] = (.*);$", text) {
            Action::SetElement(name.into(), expression(index), expression(value))
        } else if let Some([declaration, value]) = groups(r"^([\w ]+) = (.*);$", text) {
            Action::Set(last_word(declaration), expressions(value))
        } else {
            panic!("the model cannot read `{text}`")
        }
    }
}

fn groups<'a, const N: usize>(regex: &str, text: &'a str) -> Option<[&'a str; N]> {
    Some(pattern(regex).unwrap().captures(text)?.extract().1)
}

fn last_word(declaration: &str) -> String {
    declaration.rsplit([' ', '*']).next().unwrap().into()
}

/// Reads `X,Y,Z`.
pub fn triple(text: &str) -> [usize; 3] {
    let numbers = Vec::from_iter(text.split(',').map(|number| number.trim().parse().unwrap()));
    numbers.try_into().unwrap()
}

fn expression(text: &str) -> Expression {
    expressions(text).remove(0)
}

fn expressions(text: &str) -> Vec<Expression> {
    let token = pattern(r"[\w.]+|==|\S").unwrap();
    let tokens = Vec::from_iter(token.find_iter(text).map(|token| token.as_str()));
    let mut parser = Parser(tokens.into_iter().peekable());
    let list = parser.list();
    assert!(parser.0.next().is_none(), "the model cannot read `{text}`");
    list
}

struct Parser<'a>(Peekable<IntoIter<&'a str>>);

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.0.next_if_eq(&token).is_some()
    }

    fn list(&mut self) -> Vec<Expression> {
        let mut list = vec![self.binary(0)];
        while self.take(",") {
            list.push(self.binary(0));
        }
        list
    }

    fn list_up_to(&mut self, bracket: &str) -> Vec<Expression> {
        let list = self.list();
        assert!(self.take(bracket), "expected `{bracket}`");
        list
    }

    fn binary(&mut self, level: usize) -> Expression {
        let Some(operators) = OPERATORS.get(level) else { return self.operand() };
        let mut left = self.binary(level + 1);
        while let Some(operator) = self.0.next_if(|token| operators.contains(token)) {
            left = Expression::Binary(operator.into(), left.into(), self.binary(level + 1).into());
        }
        left
    }

    fn operand(&mut self) -> Expression {
        let token = self.0.next().expect("an operand");
        if token == "(" {
            self.list_up_to(")").remove(0)
        } else if let Ok(number) = token.trim_end_matches(['f', 'L']).parse() {
            Expression::Number(number)
        } else if self.take("(") {
            Expression::Call(token.into(), self.list_up_to(")"))
        } else if self.take("[") {
            Expression::Element(token.into(), self.list_up_to("]").remove(0).into())
        } else {
            Expression::Name(token.into())
        }
    }
}
