//! Resolves an expression's names and types, by gdb's rules.

use std::rc::Rc;

use gimli::AttributeValue;

use super::number::{Number, Value};
use super::operator::Operator;
use super::symbols::{Entry, MAX_CHAIN, Named, Scope};
use super::syntax::Syntax;
use super::tree::{Context, Evaluation, Node, Place, Rounding};
use super::types::Type;
use super::{Error, Result, refuse};
use crate::bytes::little_endian;

/// An expression whose value is a number.
#[derive(Clone, Debug)]
pub struct Expression {
    root: Node,
    pub number: Number,
    /// The last line on which a local variable that it reads is declared, of those whose locations do not
    /// tell when they have a value.
    pub last_declaration: Option<u32>,
}

/// An expression whose value is numbers that follow each other in memory.
#[derive(Clone, Debug)]
pub struct Array {
    start: Place,
    pub number: Number,
    /// From the outermost dimension inwards.
    counts: Vec<Node>,
}

#[derive(Clone, Debug)]
pub enum Meaning {
    Number(Expression),
    Array(Array),
}

/// A variable that can be indexed.
pub enum Indexed {
    /// As an array of its bytes.
    Array(Array),
    Pointer {
        alignment: u64,
    },
}

impl Indexed {
    /// `None` for whatever else the name is, such as a reference or an array of pointers.
    pub fn of(name: &str, scope: &Scope<'_>, bias: u64) -> Option<Self> {
        let named = match scope.local(name).ok()? {
            Some(local) => local,
            // The name may be a member's.
            None if scope.local("this").ok()?.is_some() => return None,
            None => scope.global(&[name.into()]).ok()?,
        };
        let Named::Variable { entry, .. } = &named else { return None };
        match Type::of(entry).ok()? {
            Type::Pointer(target) => Some(Self::Pointer { alignment: target.alignment()? }),
            whole @ Type::Array { is_vector: false, .. } if !whole.has_pointers() => {
                let mut compiler = Compiler { scope: Some(scope), bias, last_declaration: None };
                let Operand::Object(start, _) = compiler.named(named, scope, name).ok()? else {
                    return None;
                };
                let (number, size) = (Number::Integer { size: 1, is_signed: false }, whole.size()?);
                (size > 0)
                    .then(|| Self::Array(Array { start, number, counts: vec![constant(size)] }))
            }
            _ => None,
        }
    }
}

impl Expression {
    /// What counts of a breakpoint's condition, in code that has been loaded with this bias.
    pub fn condition(syntax: &Syntax, scope: Option<&Scope<'_>>, bias: u64) -> Result<Self> {
        let mut compiler = Compiler { scope, bias, last_declaration: None };
        let root = compiler.test(syntax)?;
        Ok(Self { root, number: Number::Bool, last_declaration: compiler.last_declaration })
    }

    /// `None` if something cannot be read or computed.
    pub fn evaluate(&self, context: &mut dyn Context, rounding: Rounding) -> Option<Value> {
        Evaluation { context, rounding }.value(&self.root)
    }
}

impl Array {
    /// The first element's address, and the dimensions.
    pub fn locate(&self, context: &mut dyn Context) -> Option<(u64, Vec<u64>)> {
        let mut evaluation = Evaluation { context, rounding: Rounding::Nearest };
        let start = evaluation.address(&self.start)?;
        let counts = self.counts.iter().map(|count| evaluation.value(count)?.bits());
        Some((start, counts.collect::<Option<_>>()?))
    }
}

impl Meaning {
    pub fn of(mut syntax: &Syntax, scope: Option<&Scope<'_>>, bias: u64) -> Result<Self> {
        let (mut compiler, mut counts) =
            (Compiler { scope, bias, last_declaration: None }, Vec::new());
        while let Syntax::Binary(Operator::Repeat, element, count) = syntax {
            counts.push(compiler.integer(count)?);
            syntax = element;
        }
        let (start, mut of_type) = match compiler.operand(syntax)? {
            Operand::Object(place, of_type @ Type::Array { .. }) => (place, of_type),
            Operand::Object(place, of_type) if !counts.is_empty() => (place, of_type),
            _ if !counts.is_empty() => {
                return refuse("only something in memory can be repeated with @");
            }
            operand => {
                let (root, number) = operand.number()?;
                return Ok(Self::Number(Expression {
                    root,
                    number,
                    last_declaration: compiler.last_declaration,
                }));
            }
        };
        while let (Type::Array { element, count: Some(count), .. }, Some(_)) =
            (&of_type, of_type.size())
        {
            counts.push(constant(*count));
            of_type = Type::clone(element);
        }
        match of_type {
            Type::Number(number) => Ok(Self::Array(Array { start, number, counts })),
            _ => refuse(
                "the elements are not numbers, or their count is not known; give ELEMENT@COUNT",
            ),
        }
    }
}

/// A part of an expression.
enum Operand<'a> {
    Object(Place, Type<'a>),
    Number(Node, Number),
    /// A pointer's value, and the type that it points to.
    Pointer(Node, Rc<Type<'a>>),
}

fn constant(value: u64) -> Node {
    Node::Constant(Value::Integer(value.into()))
}

fn binary(operator: Operator, number: Number, left: Node, right: Node) -> Node {
    Node::Binary(operator, number, [left, right].into())
}

fn converted((node, from): (Node, Number), to: Number) -> Node {
    if from == to { node } else { Node::Convert(to, node.into()) }
}

fn choice(test: Node, first: Node, second: Node) -> Node {
    Node::Choice([test, first, second].into())
}

impl<'a> Operand<'a> {
    /// A reference is what it refers to.
    fn object(place: Place, of_type: Type<'a>) -> Self {
        match of_type {
            Type::Reference(target) => Self::Object(
                Place::At(Node::Load(place, Number::ADDRESS).into()),
                Type::clone(&target),
            ),
            of_type => Self::Object(place, of_type),
        }
    }

    /// Reads a number or a pointer, and takes an array for the address of its first element.
    fn loaded(self) -> Self {
        match self {
            Self::Object(place, Type::Number(number)) => {
                Self::Number(Node::Load(place, number), number)
            }
            Self::Object(place, Type::Pointer(target)) => {
                Self::Pointer(Node::Load(place, Number::ADDRESS), target)
            }
            Self::Object(place, Type::Array { element, is_vector: false, .. }) => {
                Self::Pointer(Node::Address(place), element)
            }
            other => other,
        }
    }

    fn number(self) -> Result<(Node, Number)> {
        match self.loaded() {
            Self::Number(node, number) => Ok((node, number)),
            // gdb sees the addresses that the server makes up, and a lane here has the hardware's.
            Self::Pointer(..) => {
                refuse("the server takes a pointer for no number, and compares it only with 0")
            }
            Self::Object(..) => refuse("a part of the expression is not a number"),
        }
    }

    fn dereferenced(self) -> Result<Self> {
        match self.loaded() {
            Self::Pointer(address, target) => {
                Ok(Self::object(Place::At(address.into()), Type::clone(&target)))
            }
            _ => refuse("only a pointer or an array can be dereferenced or indexed"),
        }
    }

    /// `None` if the record has no such member.
    fn member(self, name: &str) -> Result<Option<Self>> {
        let (place, record) = match self {
            Self::Object(place, record @ Type::Record(_)) => (place, record),
            Self::Object(_, Type::Pointer(_)) | Self::Pointer(..) => {
                return self.dereferenced()?.member(name);
            }
            _ => return Ok(None),
        };
        let Some(member) = record.member(name)? else { return Ok(None) };
        let place = Place::Within(place.into(), constant(member.offset).into());
        Ok(Some(match (member.bits, member.of_type) {
            (None, of_type) => Self::object(place, of_type),
            (Some((start, size)), Type::Number(number)) if !number.is_real() => {
                let is_signed = matches!(number, Number::Integer { is_signed: true, .. });
                Self::Number(Node::BitField { place, start, size, is_signed }, number)
            }
            _ => return refuse(format!("the bit field {name} is not an integer")),
        }))
    }
}

struct Compiler<'a, 'b> {
    scope: Option<&'b Scope<'a>>,
    bias: u64,
    last_declaration: Option<u32>,
}

impl<'a> Compiler<'a, '_> {
    fn operand(&mut self, syntax: &Syntax) -> Result<Operand<'a>> {
        match syntax {
            Syntax::Literal(number, value) => Ok(Operand::Number(Node::Constant(*value), *number)),
            Syntax::Name(parts) => self.name(parts),
            Syntax::Prefix(sign, inner) => self.prefixed(*sign, inner),
            Syntax::Cast(number, levels, inner) => self.cast(*number, *levels, inner),
            Syntax::Binary(operator, left, right) => self.binary(*operator, left, right),
            Syntax::Choice(parts) => {
                let test = self.test(&parts[0])?;
                let ((first, number), (second, other)) =
                    (self.number(&parts[1])?, self.number(&parts[2])?);
                // gdb leaves each side its own type.
                match number == other {
                    true => Ok(Operand::Number(choice(test, first, second), number)),
                    false => refuse("the two sides of : must have one type"),
                }
            }
            Syntax::Index(array, index) => match self.operand(array)? {
                Operand::Object(place, Type::Array { element, .. }) => {
                    let offset = self.offset(index, &element)?;
                    Ok(Operand::object(
                        Place::Within(place.into(), offset.into()),
                        Type::clone(&element),
                    ))
                }
                pointer => self.moved(pointer, Operator::Add, index)?.dereferenced(),
            },
            Syntax::Member(record, name) => self
                .operand(record)?
                .member(name)?
                .map_or_else(|| refuse(format!("there is no member {name}")), Ok),
            Syntax::IsNan(inner) => {
                Ok(Operand::Number(Node::IsNan(self.number(inner)?.0.into()), Number::Bool))
            }
            Syntax::IsInfinite(inner) => {
                Ok(Operand::Number(Node::IsInfinite(self.number(inner)?.0.into()), Number::Bool))
            }
        }
    }

    fn number(&mut self, syntax: &Syntax) -> Result<(Node, Number)> {
        self.operand(syntax)?.number()
    }

    fn integer(&mut self, syntax: &Syntax) -> Result<Node> {
        match self.number(syntax)? {
            (_, number) if number.is_real() => refuse("an index or a count must be an integer"),
            integer => Ok(converted(integer, Number::LONG)),
        }
    }

    /// Whether something is not zero.
    fn test(&mut self, syntax: &Syntax) -> Result<Node> {
        let node = match self.operand(syntax)? {
            Operand::Object(place, Type::Pointer(_)) => Node::Load(place, Number::ADDRESS),
            Operand::Pointer(address, _) => address,
            other => other.number()?.0,
        };
        Ok(choice(node, constant(1), constant(0)))
    }

    /// The bytes that so many elements take.
    fn offset(&mut self, index: &Syntax, element: &Type<'_>) -> Result<Node> {
        let Some(size) = element.size() else {
            return refuse("the size of an element is not known");
        };
        Ok(binary(Operator::Multiply, Number::LONG, self.integer(index)?, constant(size)))
    }

    fn moved(
        &mut self,
        pointer: Operand<'a>,
        operator: Operator,
        count: &Syntax,
    ) -> Result<Operand<'a>> {
        let Operand::Pointer(address, target) = pointer.loaded() else {
            return refuse(
                "only a pointer or an array can be indexed; the server calls no operator[]",
            );
        };
        Ok(Operand::Pointer(
            binary(operator, Number::ADDRESS, address, self.offset(count, &target)?),
            target,
        ))
    }

    fn name(&mut self, parts: &[String]) -> Result<Operand<'a>> {
        let Some(scope) = self.scope else { return Err(Error::UnknownName(parts.join("::"))) };
        if let [name] = parts {
            if let Some(local) = scope.local(name)? {
                return self.named(local, scope, name);
            } else if let Some(this) = scope.local("this")?
                && let Some(member) = self
                    .named(this, scope, "this")
                    .ok()
                    .map(|it| it.member(name))
                    .transpose()?
                    .flatten()
            {
                return Ok(member);
            }
        }
        self.named(scope.global(parts)?, scope, &parts.join("::"))
    }

    fn named(&mut self, named: Named<'a>, scope: &Scope<'a>, name: &str) -> Result<Operand<'a>> {
        let (entry, of_type) = match named {
            Named::Enumerator { entry, enumeration } => {
                (entry, Type::read(Some(enumeration), MAX_CHAIN)?)
            }
            Named::Variable { entry, is_local } => {
                let of_type = Type::of(&entry)?;
                if let Some((location, is_everywhere)) = entry.location(scope.address)? {
                    if is_local && is_everywhere && entry.tag() == gimli::DW_TAG_variable {
                        let line = entry.number(gimli::DW_AT_decl_line).map(|line| line as u32);
                        self.last_declaration = self.last_declaration.max(line);
                    }
                    let place =
                        Place::Variable { location, encoding: entry.encoding(), bias: self.bias };
                    return Ok(Operand::object(place, of_type));
                }
                (entry, of_type)
            }
        };
        match (constant_bits(&entry), of_type) {
            (Some(bits), Type::Number(number)) => {
                Ok(Operand::Number(Node::Constant(number.decode(bits)), number))
            }
            _ => refuse(format!("{name} is optimized out here")),
        }
    }

    fn prefixed(&mut self, sign: char, inner: &Syntax) -> Result<Operand<'a>> {
        match sign {
            '*' => return self.operand(inner)?.dereferenced(),
            '!' => {
                return Ok(Operand::Number(
                    choice(self.test(inner)?, constant(0), constant(1)),
                    Number::Bool,
                ));
            }
            '&' => {
                let Operand::Object(place, of_type) = self.operand(inner)? else {
                    return refuse("only something in memory has an address");
                };
                return Ok(Operand::Pointer(Node::Address(place), of_type.into()));
            }
            _ => {}
        }
        let operand = self.number(inner)?;
        let number = operand.1.promoted();
        let (operator, other) = match sign {
            '~' if !number.is_real() => (Operator::BitXor, u64::MAX),
            // gdb has no negative zero for a negated zero.
            '-' if !number.is_narrow_real() => (Operator::Subtract, 0),
            '+' => return Ok(Operand::Number(converted(operand, number), number)),
            _ => return refuse(format!("the server takes no {sign} of this type")),
        };
        let other = Node::Constant(number.decode(other));
        Ok(Operand::Number(binary(operator, number, other, converted(operand, number)), number))
    }

    fn cast(&mut self, number: Number, levels: usize, inner: &Syntax) -> Result<Operand<'a>> {
        if levels == 0 {
            return match number.is_narrow_real() {
                true => refuse(NARROW),
                false => Ok(Operand::Number(converted(self.number(inner)?, number), number)),
            };
        }
        let target = (1..levels).fold(Type::Number(number), |inner, _| Type::Pointer(inner.into()));
        match self.operand(inner)?.loaded() {
            Operand::Pointer(address, _) => Ok(Operand::Pointer(address, target.into())),
            Operand::Number(node, from) if !from.is_real() => {
                Ok(Operand::Pointer(converted((node, from), Number::ADDRESS), target.into()))
            }
            _ => refuse("only a pointer or an integer can be cast to a pointer"),
        }
    }

    fn binary(&mut self, operator: Operator, left: &Syntax, right: &Syntax) -> Result<Operand<'a>> {
        use Operator::*;
        let truth = |node| Ok(Operand::Number(node, Number::Bool));
        let is_zero = matches!(right, Syntax::Literal(Number::Integer { .. }, Value::Integer(0)));
        let left = match operator {
            And => return truth(choice(self.test(left)?, self.test(right)?, constant(0))),
            Or => return truth(choice(self.test(left)?, constant(1), self.test(right)?)),
            Repeat => return refuse("@ can only stand for the whole of an array"),
            _ => self.operand(left)?.loaded(),
        };
        match (operator, left) {
            (Add | Subtract, pointer @ Operand::Pointer(..)) => {
                self.moved(pointer, operator, right)
            }
            (Equal | NotEqual, Operand::Pointer(address, _)) if is_zero => {
                truth(binary(operator, Number::ADDRESS, address, constant(0)))
            }
            (_, left) => arithmetic(operator, left.number()?, self.number(right)?),
        }
    }
}

const NARROW: &str = "gdb computes wrongly with a half or a bfloat16; cast it to float first";

fn arithmetic<'a>(
    operator: Operator,
    left: (Node, Number),
    right: (Node, Number),
) -> Result<Operand<'a>> {
    use Operator::*;
    let is_shift = matches!(operator, ShiftLeft | ShiftRight);
    let is_bitwise = matches!(operator, BitAnd | BitOr | BitXor);
    let mut number = left.1.common(right.1);
    if (left.1, right.1) == (Number::Bool, Number::Bool) {
        if !is_bitwise && !matches!(operator, Equal | NotEqual) {
            return refuse("gdb does no arithmetic with two truth values; cast one to int");
        }
        number = Number::Bool;
    } else if is_shift && right.1 == Number::Bool {
        return refuse("gdb shifts by no truth value; cast it to int");
    } else if number.is_narrow_real() && !(operator.is_comparison() && left.1 == right.1) {
        return refuse(NARROW);
    } else if number.is_real() && (is_shift || is_bitwise || operator == Remainder) {
        return refuse("this operator takes only integers");
    }
    let (number, right) =
        if is_shift { (left.1.promoted(), right.0) } else { (number, converted(right, number)) };
    let node = binary(operator, number, converted(left, number), right);
    Ok(Operand::Number(node, if operator.is_comparison() { Number::Bool } else { number }))
}

fn constant_bits(entry: &Entry<'_>) -> Option<u64> {
    match entry.attribute(gimli::DW_AT_const_value)? {
        AttributeValue::Sdata(value) => Some(value as u64),
        AttributeValue::Block(bytes) => {
            Some(bytes.bytes()).filter(|it| it.len() <= 8).map(little_endian)
        }
        other => other.udata_value(),
    }
}
