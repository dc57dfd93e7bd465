//! Compares the server's evaluator with gdb's, on seeded random expressions.

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::random::Random;
use crate::support::server::save_gdbinit;
use crate::support::trial::Outcome;
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![as_gdb_evaluates_them];

/// The program stops ten times.
const AT_EACH_STOP: usize = 1000;
const INTEGERS: &str = "c uc s us i u l ul small truth level high global record.inherited \
    record.signed_bits record.unsigned_bits record.word record.self->bytes[small] *numbers \
    numbers[small] *(numbers+3-small) tile[0][small] *tile[1] (*&record).bytes[1] threadIdx.x \
    blockDim.x ((short*)numbers)[small] !numbers record.self!=0 0 1 2 7 31 33 255 -1 65536 017 \
    0x80000000 2147483647 4000000000u 5l 3ul 0xffffffffffffffff 9000000000 'a' true false";
const REALS: &str = "f d odd referent record.real weights[small] 0.0 0.5 0.1 0.1f 3.f 1e30 1e-7f \
    16777217.0 1e308 2.5e-1";
const INTEGER_TYPES: &str =
    "bool,char,unsigned char,short,unsigned short,int,unsigned,long,unsigned long long";

struct Generator(Random);

impl Generator {
    fn pick(&mut self, choices: &str, separator: char) -> String {
        let choices = Vec::from_iter(choices.split(separator));
        choices[self.0.below(choices.len())].into()
    }

    /// Mostly of a real type, or mostly of an integer one. Parentheses are left out at random.
    fn expression(&mut self, depth: usize, is_real: bool) -> String {
        if depth == 0 {
            return self.pick(if is_real { REALS } else { INTEGERS }, ' ');
        }
        let (kind, any) = (self.0.below(10), self.0.below(2) == 0);
        let [same, second, other, last] = [is_real, is_real, any, !any].map(|is_real| {
            let depth = self.0.below(depth);
            let part = self.expression(depth, is_real);
            if self.0.below(4) == 0 { part } else { format!("({part})") }
        });
        match (kind, is_real) {
            (0, _) => format!("{other} ? {same} : {second}"),
            (1, true) => format!("({}) {other}", self.pick("float,double", ',')),
            (1, false) => format!("({}) {other}", self.pick(INTEGER_TYPES, ',')),
            (2, true) => format!("{} {same}", self.pick("- +", ' ')),
            (2, false) => format!("{} {same}", self.pick("- + ~ !", ' ')),
            (_, true) if any => format!("{same} {} {last}", self.pick("+ - * /", ' ')),
            (_, true) => format!("{other} {} {same}", self.pick("+ - * /", ' ')),
            (3, _) => format!("{}({last})", self.pick("isnan isinf !", ' ')),
            (4 | 5, _) => format!("{other} {} {last}", self.pick("< > <= >= == != && ||", ' ')),
            _ => format!("{same} {} {second}", self.pick("+ - * / % & | ^ << >> < ==", ' ')),
        }
    }
}

/// Whether gdb's text and the server's stand for one number, of a type that gdb names so.
fn are_equal(in_gdb: &str, in_server: &str, of_type: &str) -> bool {
    let names = [("true", "1"), ("false", "0"), ("low", "-2"), ("high", "70000")];
    let [left, right] = [in_gdb, in_server]
        .map(|text| names.into_iter().find(|it| it.0 == text).map_or(text, |it| it.1));
    let bits = |text: &str| match of_type.contains("float") {
        true => text.parse::<f32>().map(|it| it.to_bits().into()).ok(),
        false => text.parse::<f64>().map(f64::to_bits).ok().filter(|_| of_type.contains("double")),
    };
    left == right
        || left.contains("nan") && right == "nan"
        || bits(left).is_some_and(|it| bits(right) == Some(it))
}

fn as_gdb_evaluates_them(client: &Client) -> Outcome {
    client.require("python".parse().unwrap())?;
    let script = tempfile::NamedTempFile::new().unwrap();
    save_gdbinit(script.path());
    let mut gdb = Gdb::over_stdio(client, &debuggee("operands.hip")?)?;
    gdb.run(&format!("source {}", script.path().display()));
    gdb.run("break operands.hip:47");
    let (mut generator, mut refused) = (Generator(Random::from_text(&client.name)), 0);
    let mut differences = Vec::new();
    for _ in 0..10 {
        gdb.check("continue", &["Breakpoint 1"]);
        let mut compared = 0;
        while compared < AT_EACH_STOP {
            let text = generator.expression(1 + compared % 4, compared % 3 == 0);
            let table = gdb.check(&format!("monitor lanes {text}"), &[""]);
            let cell =
                table.split_once("\n  (0,0,0)").and_then(|it| it.1.split_whitespace().next());
            let Some(in_server) = cell.filter(|cell| *cell != "-") else {
                refused += 1;
                assert!(
                    refused < 10 * AT_EACH_STOP,
                    "too much is refused, such as {text}: {table}"
                );
                continue;
            };
            let reply = gdb.check(&format!("print {text}"), &[""]);
            let shown = reply.rsplit_once(if reply.contains("&) @") { ": " } else { "= " });
            let in_gdb = shown.and_then(|it| it.1.split_whitespace().next()).unwrap_or_default();
            if in_gdb != in_server {
                let of_type = gdb.check(&format!("whatis {text}"), &[""]);
                if !are_equal(in_gdb, in_server, &of_type) {
                    differences.push(format!("{text}: {reply} in gdb, {in_server} in the server"));
                }
            }
            compared += 1;
        }
    }
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
    Ok(())
}
